"""A clock that tests control, for leases, heartbeats, blob expiry and rate limits."""

import time


class ManualClock:
    """A clock, in Unix seconds, that changes only when `advance` is called."""

    def __init__(self):
        self._now = time.time()

    def __call__(self):
        return self._now

    def advance(self, seconds):
        self._now += seconds
