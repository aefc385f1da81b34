"""Requests that a worker computes a response to: predictions and sensitivity indices.

The API server stores the request under its digest and enqueues the job of that name. The worker
stores the response with the version of its inputs, so equal requests share it until those change.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from google.protobuf.message import Message

from steelyard.errors import FailedPreconditionError
from steelyard.v1.prediction_pb2 import (
    ComputeSensitivityIndicesRequest,
    PredictChoiceProbabilitiesRequest,
    PredictOutcomesRequest,
)
from steelyard_store import limits
from steelyard_store.auth.people import validate_person
from steelyard_store.backends.contract import Blob, Job
from steelyard_store.event_log.journal import Change, Journal, compute_digest, serialize_blob
from steelyard_store.event_log.state import SessionState
from steelyard_store.jobs import keys
from steelyard_store.jobs.blobs import (
    RESULT_TTL_SECONDS,
    get_request_blob_name,
    get_result_blob_name,
)
from steelyard_store.sessions.policies import get_policy
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_store.specs.designs import resolve_designs, resolve_options
from steelyard_store.v1.log_pb2 import Learnt

StoredRequest: TypeAlias = (
    PredictChoiceProbabilitiesRequest | PredictOutcomesRequest | ComputeSensitivityIndicesRequest
)

KEY_TYPES: dict[type[StoredRequest], type[keys.StoredRequestKey]] = {
    PredictChoiceProbabilitiesRequest: keys.ChoicePredictionKey,
    PredictOutcomesRequest: keys.OutcomePredictionKey,
    ComputeSensitivityIndicesRequest: keys.SensitivityKey,
}


def store_request(journal: Journal, state: SessionState, raw_request: StoredRequest) -> Job:
    """Validate and store the request, and return the job that computes its response."""
    request = _resolve_request(state, raw_request)
    data = request.SerializeToString(deterministic=True)
    job = keys.create_job(state.id, KEY_TYPES[type(request)](compute_digest(data)[:16]))
    blob_name = get_request_blob_name(job)
    if journal.store.read_blob(state.id, blob_name) is None:
        change = Change(blobs={blob_name: Blob(data, RESULT_TTL_SECONDS)})
        journal.commit_change(state.id, lambda _: change)
    return job


def get_request_people(request: StoredRequest) -> list[str]:
    """Return the people on whose answers the response depends."""
    return [request.person] if isinstance(request, PredictChoiceProbabilitiesRequest) else []


def compute_result_blobs(
    journal: Journal, state: SessionState, job: Job, compute_response: Callable[[Any], Message]
) -> dict[str, Blob | None]:
    """Return the blob with `compute_response(request)`, or no blob if none is needed."""
    key = keys.parse_job_key(job.name)
    data = journal.store.read_blob(state.id, get_request_blob_name(job))
    if data is None or get_policy(state).needs_initial_search(state):
        return {}
    [request_type] = (item for item, key_type in KEY_TYPES.items() if isinstance(key, key_type))
    # The spec may have changed since the request was stored.
    request = _resolve_request(state, request_type.FromString(data))
    input_version = state.get_input_version(*get_request_people(request))
    blob_name = get_result_blob_name(job)
    cached_result = journal.read_message(state.id, blob_name, Learnt)
    if cached_result and cached_result.basis == input_version:
        return {}
    result = Learnt(basis=input_version, response=compute_response(request).SerializeToString())
    return {blob_name: serialize_blob(result, RESULT_TTL_SECONDS)}


def _resolve_request(state: SessionState, request: StoredRequest) -> StoredRequest:
    """Return a valid request with only the fields that determine its response."""
    compiled_spec = CompiledSpec.from_spec(state.spec)
    if isinstance(request, PredictChoiceProbabilitiesRequest):
        validate_person(state, request.person)
        options = resolve_options(compiled_spec, request.options, limits.MAX_MENU_SIZE)
        return type(request)(session_id=state.id, person=request.person, options=options)
    if get_policy(state).has_table:
        raise FailedPreconditionError(
            f"Session {state.id} has only a table, and no model of other designs. Create a session "
            "with a slow simulator, and import the table as its runs."
        )
    if isinstance(request, PredictOutcomesRequest):
        designs = resolve_designs(compiled_spec, request.designs, limits.MAX_PREDICTED_DESIGNS)
        return type(request)(session_id=state.id, designs=designs)
    if not compiled_spec.objective_names:
        raise FailedPreconditionError("Sensitivity indices need objectives, but the spec has none.")
    return type(request)(session_id=state.id)
