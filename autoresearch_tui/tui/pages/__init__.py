"""Pages that take the place of the four panes."""
