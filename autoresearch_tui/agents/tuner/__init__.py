"""The built-in agent: what may be tuned, what the results show, and what to try next."""
