"""Nights of equal wall-clock time, by several contenders. Start at __main__.py."""
