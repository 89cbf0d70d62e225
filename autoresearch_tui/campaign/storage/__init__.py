"""A campaign's folder: its journal, the files derived from it, and reading it."""
