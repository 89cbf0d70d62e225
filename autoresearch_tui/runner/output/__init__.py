"""Reading what a script prints: its figures, steps, score and errors. Start at `reader.py`."""
