"""Child processes that never outlive the one that started them."""
