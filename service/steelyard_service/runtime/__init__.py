"""Configuration, startup and shutdown of the API server and the worker processes."""
