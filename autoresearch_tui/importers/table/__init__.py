"""A results.tsv as people really save it."""
