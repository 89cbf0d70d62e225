"""The workspace's git repository, and a campaign's commits and refs in it."""
