"""Exponential backoff with jitter."""

import random
from collections.abc import Iterator

INITIAL_DELAY_SECONDS = 0.1
MAX_DELAY_SECONDS = 2.0

# Not the global generator: a retry must not advance a sequence that the caller has seeded, and
# clients with the same seed must not retry in step.
_generator = random.SystemRandom()


def iterate_retry_delays(max_seconds: float = MAX_DELAY_SECONDS) -> Iterator[float]:
    """Yield delays that are uniform between half of a bound and the bound, which doubles."""
    bound = INITIAL_DELAY_SECONDS
    while True:
        yield _generator.uniform(bound / 2, bound)
        bound = min(2 * bound, max_seconds)
