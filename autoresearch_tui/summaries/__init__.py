"""Facts about campaigns, worded once for the screen, the CLI and the report."""
