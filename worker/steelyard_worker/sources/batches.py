"""Resumable computations that a fast simulator evaluates in batches.

A computation is a generator. While a batch has no result, the job enqueues the batch and is
suspended, and the simulator's report enqueues the job again. The job then resumes the cached
generator or, in another process or after a crash, replays it from the stored results.
"""

import math
from collections.abc import Callable, Generator, Hashable
from typing import Generic, TypeAlias, TypeVar

import numpy as np
from torch import Tensor

from steelyard.v1.session_pb2 import Table
from steelyard_engine.search import Completed, advance_generator, drive_nested
from steelyard_engine.search.simulation import Simulation
from steelyard_store.columns import Arrays, arrays_to_table, table_to_arrays
from steelyard_store.event_log.journal import Change, compute_digest, serialize_blob
from steelyard_store.jobs.blobs import BATCH_TTL_SECONDS, get_batch_blob_name, get_result_blob_name
from steelyard_store.jobs.queues import create_evaluation_job
from steelyard_store.v1.log_pb2 import Batch
from steelyard_worker.cache import CacheEntry
from steelyard_worker.context import JobContext
from steelyard_worker.conversion.spec import SpecEncoder

T = TypeVar("T")

# A request is divided among `BATCH_COUNT` batches, so that simulators can share it, within these
# limits of a batch. Each batch costs several writes to the store.
BATCH_COUNT = 8
MIN_BATCH_ROWS = 256
MAX_BATCH_ROWS = 1024
BATCH_ID_LENGTH = 24

Computation: TypeAlias = Generator[Arrays, Arrays, T]
"""Yields simulator inputs, receives the simulator outputs, and returns its result."""


class JobSuspendedError(Exception):
    """The job waits for a simulator, whose report will enqueue it again."""


def request_batches(encoder: SpecEncoder, simulation: Simulation[T]) -> Computation[T]:
    """Return the computation that sends the points of `simulation` to the simulator."""

    def request_outputs(points: Tensor) -> Computation[Tensor]:
        arrays = yield encoder.decode_points(points)
        return encoder.output_encoder.encode_columns(arrays, len(points))

    return drive_nested(simulation, request_outputs)


def run_computation(
    context: JobContext, version: Hashable, create_computation: Callable[[], Computation[T]]
) -> T:
    """Return the result of the computation, or raise `JobSuspendedError` if a batch has no result.

    A suspended computation is resumed only by the same job with the same `version`.
    """
    cache_key = context.get_cache_key((context.job.name, version))
    entry = context.cache.pop_entry(cache_key)
    checkpoint: _Checkpoint[T] = entry.value if entry else _Checkpoint(create_computation())
    while checkpoint.load_results(context):
        request = advance_generator(checkpoint.computation, checkpoint.pop_outputs())
        if isinstance(request, Completed):
            context.blob_deletions.update(dict.fromkeys(checkpoint.consumed_blob_names))
            return request.value
        checkpoint.request_count += 1
        checkpoint.batches = _split_into_batches(context, request, checkpoint.request_count)
    context.cache.set_entry(cache_key, CacheEntry(version, checkpoint))
    context.commit_change(lambda _: checkpoint.build_enqueue_change(context))
    raise JobSuspendedError


class _Checkpoint(Generic[T]):
    """A computation, with the batches of its current request and their results by batch id."""

    def __init__(self, computation: Computation[T]) -> None:
        self.computation = computation
        self.request_count = 0
        self.batches: dict[str, Table] = {}
        self.results: dict[str, Arrays] = {}
        self.consumed_blob_names: list[str] = []

    def load_results(self, context: JobContext) -> bool:
        """Read results up to the first missing one, and return whether all are present."""
        for batch_id in self.batches:
            if batch_id not in self.results:
                blob_name = get_result_blob_name(create_evaluation_job(context.state.id, batch_id))
                table = context.journal.read_message(context.state.id, blob_name, Table)
                if table is None:
                    return False
                self.results[batch_id] = table_to_arrays(table)
                self.consumed_blob_names.append(blob_name)
        return True

    def pop_outputs(self) -> Arrays | None:
        """Remove and concatenate the results. Return None before the first request."""
        results = [self.results.pop(batch_id) for batch_id in self.batches]
        if not results:
            return None
        return {name: np.concatenate([result[name] for result in results]) for name in results[0]}

    def build_enqueue_change(self, context: JobContext) -> Change | None:
        """Return the change that enqueues the batches without a result, unless they are queued."""
        change, evaluation_jobs = Change(), []
        for batch_id in self.batches.keys() - self.results.keys():
            job = create_evaluation_job(context.state.id, batch_id)
            blob_name = get_batch_blob_name(batch_id)
            if context.has_blob(blob_name):
                return None  # All batches of a request are enqueued in one commit.
            if not context.has_blob(get_result_blob_name(job)):
                inputs = self.batches[batch_id]
                batch = Batch(inputs=inputs, queue=context.job.queue, job=context.job.name)
                change.blobs[blob_name] = serialize_blob(batch, BATCH_TTL_SECONDS)
                evaluation_jobs.append(job)
        # If the last result has arrived since `load_results`, the job itself must run again.
        change.enqueued_jobs = evaluation_jobs or [context.job]
        return change


def _split_into_batches(
    context: JobContext, inputs: Arrays, request_number: int
) -> dict[str, Table]:
    """Return batches by id. An id is a hash of the request, so a replay finds the same results.

    `request_number` distinguishes a replicate or a retry from the request that it repeats.
    """
    row_count = len(next(iter(inputs.values())))
    batch_size = min(max(math.ceil(row_count / BATCH_COUNT), MIN_BATCH_ROWS), MAX_BATCH_ROWS)
    batches = {}
    for start in range(0, row_count, batch_size):
        rows = slice(start, start + batch_size)
        table = arrays_to_table({name: values[rows] for name, values in inputs.items()})
        position = f"{context.state.search_space_revision} {request_number} {start}"
        digest = compute_digest(table.SerializeToString(), position, context.job.name)
        batches[digest[:BATCH_ID_LENGTH]] = table
    return batches
