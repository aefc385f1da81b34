"""One handler for each job kind. A handler is idempotent, so a job may run more than once."""
