"""From asking an agent to an idea that is ready for a worker."""
