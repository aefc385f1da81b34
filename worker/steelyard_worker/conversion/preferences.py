"""Conversion of answers and utility posteriors between messages and engine objects."""

from collections.abc import Sequence
from importlib.metadata import version

import torch
from torch import Tensor

from steelyard.v1 import session_pb2
from steelyard_engine.preference import Answer, UtilityPosterior
from steelyard_store.event_log.state import SessionState
from steelyard_store.v1 import log_pb2
from steelyard_worker.conversion.spec import SpecEncoder

PACKAGE_VERSION = version("steelyard")


def encode_answers(
    encoder: SpecEncoder, state: SessionState, person: str, device: torch.device
) -> list[Answer]:
    """Return the answers that count for everybody, followed by those of `person`."""
    messages = [*state.inherited_answers, *state.get_person_state(person).answers]
    options = [option for message in messages for option in message.query.options]
    option_counts = [len(message.query.options) for message in messages]
    features = encode_features(encoder, options).to(device).split(option_counts)
    return [
        _convert_answer(message, option_features)
        for message, option_features in zip(messages, features, strict=True)
    ]


def serialize_posterior(
    posterior: UtilityPosterior | None, input_version: log_pb2.Basis
) -> log_pb2.Posterior:
    """Return the stored form of `posterior`. The stored form of None matches no input version."""
    if posterior is None:
        return log_pb2.Posterior()
    message = log_pb2.Posterior(basis=input_version, version=PACKAGE_VERSION)
    for name, tensor in posterior.get_parameters().items():
        parameter = message.parameters[name]
        parameter.type = str(tensor.dtype).removeprefix("torch.")
        parameter.shape.extend(tensor.shape)
        parameter.values.extend(tensor.double().flatten().tolist())
    return message


def deserialize_parameters(
    message: log_pb2.Posterior, input_version: log_pb2.Basis
) -> dict[str, Tensor] | None:
    """Return the stored parameters, or None if their input version or package version differs."""
    if message.basis != input_version or message.version != PACKAGE_VERSION:
        return None
    parameters = {}
    for name, parameter in message.parameters.items():
        values = torch.tensor(list(parameter.values), dtype=getattr(torch, parameter.type))
        parameters[name] = values.view(list(parameter.shape))
    return parameters


def encode_features(encoder: SpecEncoder, designs: Sequence[session_pb2.Design]) -> Tensor:
    """Return the arguments (n, k) of the utility function: encoded inputs, or outcomes."""
    if encoder.compiled_spec.has_utility_over_decisions:
        inputs = encoder.encode_designs([design.inputs for design in designs])
        return encoder.problem.space.encode_features(inputs)
    names = encoder.compiled_spec.objective_names
    rows = [[design.outcomes[name] for name in names] for design in designs]
    return torch.tensor(rows, dtype=torch.float64).view(-1, len(names))


def _convert_answer(message: session_pb2.Answer, option_features: Tensor) -> Answer:
    verdict = message.verdict
    best_index = verdict.best if verdict.HasField("best") else None
    ranking = tuple(verdict.ranking.order) or None
    return Answer(option_features, best_index, ranking, verdict.same, is_shuffled=not message.added)
