"""What a run may reach, and the sandboxes that hold it to that."""
