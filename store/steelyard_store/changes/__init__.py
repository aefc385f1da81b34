"""Changes that an owner makes to a study: to its spec, its table and its runs, and forks of it."""
