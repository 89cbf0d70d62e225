"""Runs of our own trainer, which the harness times and scores."""
