"""A session's fitted surrogate and utility as BoTorch models, in the caller's own process."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from botorch.models.model import Model
from google.protobuf.struct_pb2 import Struct
from torch import Tensor

from steelyard import Session
from steelyard.errors import NotFoundError
from steelyard.transfer import export_session_file
from steelyard_engine.botorch_adapter import to_botorch_model
from steelyard_store.backends import open_store
from steelyard_store.backends.contract import Claim
from steelyard_store.columns import validate_values
from steelyard_store.event_log.journal import Journal
from steelyard_store.jobs.keys import CacheWarmupKey, create_job
from steelyard_store.sessions.policies import get_policy
from steelyard_store.sessions.transfer import import_session
from steelyard_worker.cache import VersionedCache
from steelyard_worker.context import JobContext
from steelyard_worker.conversion.spec import SpecEncoder
from steelyard_worker.jobs.posteriors import load_posteriors
from steelyard_worker.sources.registry import create_design_source


@dataclass(frozen=True)
class SessionModels:
    """Differentiable BoTorch models on the CPU, in the user's units.

    Attributes:
        surrogate: Maps points (..., q, d + r) with the columns `input_names` to `output_names`.
            None without a slow simulator, or while an output has fewer than two values.
        utility: Maps outcomes (..., q, m) with the columns `objective_names` to the person's
            utility. None while no design is feasible, or if the utility is over the variables.
    """

    surrogate: Model | None
    utility: Model | None
    input_names: list[str]
    output_names: list[str]
    objective_names: list[str]
    _encoder: SpecEncoder = field(repr=False)

    @property
    def bounds(self) -> Tensor:
        """The lower and upper bounds (2, d + r) of the surrogate's points."""
        problem = self._encoder.problem
        variables = (*problem.space.variables, *problem.conditions.space.variables)
        bounds = [[variable.low, variable.high] for variable in variables]
        return torch.tensor(bounds, dtype=torch.float64).view(-1, 2).T

    def encode_inputs(self, rows: Sequence[Mapping[str, Any]]) -> Tensor:
        """Return the points (n, d + r) of n mappings from input names to values.

        The choices of a variable, and the text choices of an uncertainty, become indices.
        """
        encoder, compiled_spec = self._encoder, self._encoder.compiled_spec
        maps = []
        for index, row in enumerate(rows):
            struct = Struct()
            struct.update(row)
            names = [
                *compiled_spec.get_active_names(struct.fields),
                *encoder.condition_encoder.names,
            ]
            choices_by_name = compiled_spec.get_choices_by_name()
            validate_values(struct.fields, names, choices_by_name, f"rows[{index}]")
            maps.append(struct.fields)
        conditions = encoder.condition_encoder.encode_rows(maps)
        return torch.cat([encoder.encode_designs(maps), conditions], -1)


def load_botorch_models(
    session: Session | str | os.PathLike[str], person: str | None = None
) -> SessionModels:
    """Fit the models of a session, or of the file that `steelyard export` wrote.

    The engine is seeded, so the models equal those of the service's workers. `person` selects
    whose utility to fit, and defaults to the person of `session`. Exporting needs an owner's token.
    """
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        if isinstance(session, Session):
            path, default_person = directory / "export", session.person
            export_session_file(session.connection, session.id, path)
        else:
            path, default_person = Path(session), ""
        with closing(open_store(None, directory)) as store:
            journal = Journal(store)
            state = import_session(journal, [path.read_bytes()], request_id=path.name)
            claim = Claim(create_job(state.id, CacheWarmupKey()), token="")
            context = JobContext(journal, claim, state, torch.device("cpu"), VersionedCache())
            return _fit_models(context, default_person if person is None else person)


def _fit_models(context: JobContext, person: str) -> SessionModels:
    state, source = context.state, create_design_source(context)
    if person and person not in state.person_states:
        known_names = ", ".join(f'"{name}"' for name in state.person_states if name) or "none"
        raise NotFoundError(
            f'Session {state.id} has no person "{person}". Its people are: {known_names}.',
            field="person",
        )
    encoder, surrogate = source.load_archive().encoder, source.load_surrogate()
    posteriors = []
    has_outcome_utility = not encoder.compiled_spec.has_utility_over_decisions
    if has_outcome_utility and not get_policy(state).needs_initial_search(state):
        posteriors = load_posteriors(context, [person])
    return SessionModels(
        to_botorch_model(surrogate) if surrogate else None,
        to_botorch_model(posteriors[0]) if posteriors else None,
        [*encoder.variable_encoder.names, *encoder.condition_encoder.names],
        list(encoder.output_encoder.names),
        list(encoder.compiled_spec.objective_names),
        encoder,
    )
