"""Text and charts as lines of the screen."""
