"""Runs on the workers, and what they leave."""
