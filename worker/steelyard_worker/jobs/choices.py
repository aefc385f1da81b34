"""The prediction of a person's choice among options that the caller supplies."""

from steelyard.errors import FailedPreconditionError
from steelyard.v1.prediction_pb2 import (
    PredictChoiceProbabilitiesRequest,
    PredictChoiceProbabilitiesResponse,
)
from steelyard_engine import preference
from steelyard_worker.context import JobContext
from steelyard_worker.conversion.preferences import encode_features
from steelyard_worker.jobs.notes import explain_missing_choice
from steelyard_worker.jobs.posteriors import load_posteriors
from steelyard_worker.sources.registry import create_design_source


def predict_choice_probabilities(
    context: JobContext, request: PredictChoiceProbabilitiesRequest
) -> PredictChoiceProbabilitiesResponse:
    """Return the posterior predictive probability that the person chooses each option."""
    archive = create_design_source(context).load_archive()
    posteriors = load_posteriors(context, [request.person])
    if not posteriors:
        reason = explain_missing_choice(context.state, archive, None)
        raise FailedPreconditionError(
            f"Choices are predicted on the scale of the designs. {reason}"
        )
    features = encode_features(archive.encoder, request.options).to(archive.device)
    probabilities = preference.predict_choice_probabilities(posteriors[0], features)
    return PredictChoiceProbabilitiesResponse(probabilities=probabilities.tolist())
