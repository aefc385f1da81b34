"""Load tests: concurrent users during a study, many idle sessions, and a second worker."""
