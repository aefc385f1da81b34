"""Studies that run as they are."""
