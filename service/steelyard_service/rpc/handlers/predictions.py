"""Handlers for predictions and sensitivity indices, which workers compute on request."""

from typing import TypeVar

from steelyard.v1 import prediction_pb2 as pb
from steelyard_service.rpc.context import CallContext
from steelyard_service.rpc.long_poll import get_pending_reason, wait_for_result
from steelyard_store.sessions import predictions
from steelyard_store.sessions.cached_results import create_result_poller

Response = TypeVar(
    "Response",
    pb.PredictChoiceProbabilitiesResponse,
    pb.PredictOutcomesResponse,
    pb.ComputeSensitivityIndicesResponse,
)


def predict_choice_probabilities(
    request: pb.PredictChoiceProbabilitiesRequest, context: CallContext
) -> pb.PredictChoiceProbabilitiesResponse:
    return _wait_for_response(request, context, pb.PredictChoiceProbabilitiesResponse)


def predict_outcomes(
    request: pb.PredictOutcomesRequest, context: CallContext
) -> pb.PredictOutcomesResponse:
    return _wait_for_response(request, context, pb.PredictOutcomesResponse)


def compute_sensitivity_indices(
    request: pb.ComputeSensitivityIndicesRequest, context: CallContext
) -> pb.ComputeSensitivityIndicesResponse:
    return _wait_for_response(request, context, pb.ComputeSensitivityIndicesResponse)


def _wait_for_response(
    request: predictions.StoredRequest, context: CallContext, response_type: type[Response]
) -> Response:
    journal = context.journal
    state = journal.load_state(request.session_id)
    job = predictions.store_request(journal, state, request)
    people = predictions.get_request_people(request)
    check_result = create_result_poller(journal, state, job, people, waits_for_search=False)
    if cached_result := wait_for_result(request, context, check_result):
        return response_type.FromString(cached_result.response)
    return response_type(pending=get_pending_reason(journal, state.id, job))
