"""Limits on a simulator's RPCs, which the client respects and the service enforces."""

MAX_LEASES_PER_CALL = 256
MAX_OUTPUT_COUNT = 1_000
MAX_FAILURE_LENGTH = 4_000
