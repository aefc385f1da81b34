"""Session storage: the event log, the state folded from it, and the rules that change it."""
