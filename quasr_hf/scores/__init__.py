"""Raw acoustic (Q) and alignment (A) scores, each scorer behind a small protocol."""
