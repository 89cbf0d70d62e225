"""A first run in the user's own repository: what to suggest, a test run, and the files to write."""
