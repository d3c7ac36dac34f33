"""One reader for each format of annotation file or table."""
