"""A script as source code: its constants, its seeds, and merging two edits of it."""
