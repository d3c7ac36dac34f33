"""Dataset folders: building, opening, scoring and weighting them."""
