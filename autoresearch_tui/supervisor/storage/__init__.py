"""Writing a campaign: its journal, its commits and all that is derived from them."""
