"""Storing a long result as the pages in which clients read it."""

from collections.abc import Sequence

from steelyard.v1.analysis_pb2 import Operation
from steelyard.v1.service_pb2 import ListDesignsResponse
from steelyard_store.backends.contract import Blob
from steelyard_store.event_log.journal import serialize_blob
from steelyard_store.jobs.blobs import RESULT_TTL_SECONDS, get_page_blob_name
from steelyard_worker.context import JobContext


def has_stored_pages(context: JobContext) -> bool:
    """Return whether the first page of the job's result exists."""
    return context.has_blob(get_page_blob_name(context.job, ""))


def commit_pages(
    context: JobContext, pages: Sequence[Operation | ListDesignsResponse], token_prefix: str = ""
) -> None:
    """Link `pages` by their `next_page_token`, and store them as the job's result."""
    blobs: dict[str, Blob | None] = {}
    for index, page in enumerate(pages):
        if index + 1 < len(pages):
            page.next_page_token = f"{token_prefix}{index + 1}"
        # Later pages expire after the first, so a client that has read it can read them all.
        blob = serialize_blob(page, (2 if index else 1) * RESULT_TTL_SECONDS)
        blobs[get_page_blob_name(context.job, str(index) if index else "")] = blob
    context.commit_blobs(blobs)
