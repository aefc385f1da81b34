"""The names and lifetimes of the blobs that hold the inputs and results of jobs."""

from steelyard_store.backends.contract import Job

TABLE_BLOB_NAME = "table"
# The number of evaluations that simulators last requested, in decimal digits.
REQUESTED_COUNT_BLOB_NAME = "wanted"

RESULT_TTL_SECONDS = 3600
FAILURE_TTL_SECONDS = 60
BATCH_TTL_SECONDS = 24 * 3600


def get_request_blob_name(job: Job) -> str:
    """Return the name of the blob that holds the options of `job`."""
    return f"request/{job.name}"


def get_result_blob_name(job: Job) -> str:
    """Return the name of the blob that holds the result of `job`."""
    return f"result/{job.name}"


def get_page_blob_name(job: Job, page_token: str) -> str:
    """Return the name of one page of the result of `job`. The first page's token is empty."""
    return f"{get_result_blob_name(job)}/{page_token}"


def get_failure_blob_name(job: Job) -> str:
    """Return the name of the blob that holds the `Failure` of `job`."""
    return f"failure/{job.name}"


def get_batch_blob_name(evaluation_id: str) -> str:
    """Return the name of the blob that holds a fast simulator's pending `Batch`."""
    return f"batch/{evaluation_id}"


def get_posterior_blob_name(person: str) -> str:
    """Return the name of the blob that holds the latest utility `Posterior` of `person`."""
    return f"posterior/{person}"
