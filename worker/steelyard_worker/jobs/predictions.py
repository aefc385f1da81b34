"""The jobs that respond to a stored request: predictions and sensitivity indices."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from google.protobuf.message import Message

from steelyard.errors import FailedPreconditionError
from steelyard.v1 import prediction_pb2 as pb
from steelyard.v1.explanation_pb2 import Estimate
from steelyard.v1.session_pb2 import Design
from steelyard_store.jobs.keys import StoredRequestKey
from steelyard_store.sessions.predictions import compute_result_blobs
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_worker.context import JobContext
from steelyard_worker.sources.registry import create_design_source

FAILURE_TEXT = "The simulator fails at or near this design, or a formula is undefined there."


def respond_to_request(
    build_response: Callable[[JobContext, Any], Message], context: JobContext, key: StoredRequestKey
) -> None:
    """Store `build_response(context, request)` for the job's request, unless it is up to date."""
    respond = partial(build_response, context)
    context.commit_blobs(compute_result_blobs(context.journal, context.state, context.job, respond))


def predict_outcomes(
    context: JobContext, request: pb.PredictOutcomesRequest
) -> pb.PredictOutcomesResponse:
    """Return each design of `request` with its outcomes."""
    messages = create_design_source(context).predict_outcomes(request.designs)
    response = pb.PredictOutcomesResponse()
    for index, design in enumerate(request.designs):
        # Merging the request's inputs adds the uncertainties that it fixes.
        messages[index].MergeFrom(Design(inputs=design.inputs))
        if context.state.spec.objectives and not messages[index].outcomes:
            messages[index].details["failure"].string_value = FAILURE_TEXT
        response.designs.append(messages[index])
    return response


def compute_sensitivity_indices(
    context: JobContext, request: pb.ComputeSensitivityIndicesRequest
) -> pb.ComputeSensitivityIndicesResponse:
    """Return the total Sobol index of each variable and uncertainty, for each objective.

    An undefined index is omitted, such as that of a variable which an equality ties to another.
    """
    compiled_spec = CompiledSpec.from_spec(context.state.spec)
    try:
        indices = torch.stack([*create_design_source(context).compute_sensitivity_indices()], -1)
    except ValueError as error:
        raise FailedPreconditionError(str(error)) from error
    response = pb.ComputeSensitivityIndicesResponse()
    for row, column in indices.isfinite().all(-1).nonzero().tolist():
        value, low, high = indices[row, column].tolist()
        total_effects = response.indices[compiled_spec.objective_names[column]].total_effects
        estimate = Estimate(value=value, low=low, high=high)
        total_effects[compiled_spec.input_names[row]].CopyFrom(estimate)
    if not response.indices:
        raise FailedPreconditionError(
            "No sensitivity index is defined: the constraints let no variable change by itself, or "
            "no design has outcomes."
        )
    return response
