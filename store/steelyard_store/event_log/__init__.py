"""The append-only event log of a session, and the state that is folded from it."""
