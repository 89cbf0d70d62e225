"""The built-in agent: what may be tuned, what was learnt, and what to try next."""
