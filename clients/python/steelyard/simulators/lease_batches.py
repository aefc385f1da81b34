"""Leasing several slow runs at once, for a scheduler or for a file."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from steelyard.cancellation import raise_if_cancelled
from steelyard.errors import DeadlineExceededError, FailedPreconditionError, InvalidArgumentError
from steelyard.limits import MAX_LEASES_PER_CALL
from steelyard.simulators.leases import LeaseClient
from steelyard.v1.evaluation_pb2 import Lease


@contextmanager
def lease_batch(
    client: LeaseClient, run_count: int, lease_seconds: float, timeout: float | None = None
) -> Iterator[list[Lease]]:
    """Yield `run_count` leases, or all that remain. On any error they are released."""
    if not client.session_kind.has_individual_runs:
        raise FailedPreconditionError(
            'Leasing or exporting runs requires simulator.speed to be "slow".'
        )
    if run_count < 1:
        raise InvalidArgumentError(f"run_count must be at least 1, got {run_count}.")
    start_time = time.monotonic()
    leases: list[Lease] = []
    try:
        while True:
            lease_count = min(run_count - len(leases), MAX_LEASES_PER_CALL)
            response = client.acquire_leases(lease_seconds, lease_count)
            leases += response.leases
            raise_if_cancelled()
            if len(leases) == run_count or response.finished or response.all_handed_out:
                break
            if timeout is not None and time.monotonic() - start_time >= timeout:
                raise DeadlineExceededError(
                    f"Only {len(leases)} of {run_count} runs were ready within {timeout:g} s."
                )
        yield leases
    except BaseException:
        for lease in leases:
            client.release_lease(lease)
        raise
