"""The report: one page that describes a dataset, and on which its transcripts are reviewed."""
