"""Canceling the pending batches of a fast simulator."""

from collections.abc import Collection

from steelyard_store.event_log.journal import Change, Journal
from steelyard_store.jobs.blobs import get_batch_blob_name
from steelyard_store.jobs.queues import create_evaluation_job
from steelyard_store.v1.log_pb2 import Batch


def build_batch_cancellation(
    journal: Journal, session_id: str, job_names: Collection[str] | None = None
) -> Change:
    """Return the change that deletes the batches that `job_names` wait for, by default all."""
    batch_ids = []
    for batch_id in journal.store.list_blob_suffixes(session_id, get_batch_blob_name("")):
        batch = journal.read_message(session_id, get_batch_blob_name(batch_id), Batch)
        if batch is not None and (job_names is None or batch.job in job_names):
            batch_ids.append(batch_id)
    return Change(
        blobs=dict.fromkeys(map(get_batch_blob_name, batch_ids)),
        completed_jobs=[create_evaluation_job(session_id, batch_id) for batch_id in batch_ids],
    )
