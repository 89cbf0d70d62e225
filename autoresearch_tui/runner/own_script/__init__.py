"""Runs of the user's own script, which times and scores itself."""
