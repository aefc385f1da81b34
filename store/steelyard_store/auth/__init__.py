"""Access tokens, and the names of the people who answer."""
