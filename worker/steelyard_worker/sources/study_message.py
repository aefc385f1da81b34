"""The `Study` message of a slow simulator: cross-validation, hypervolume and convergence."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from steelyard.v1.session_pb2 import CrossValidation, Study
from steelyard_engine import acquisition
from steelyard_engine.designs import is_feasible
from steelyard_engine.objectives import apply_signs, to_signed_outcomes
from steelyard_engine.pareto.hypervolume import compute_hypervolume
from steelyard_engine.problem import Problem
from steelyard_engine.surrogate import Surrogate
from steelyard_store.event_log.state import SessionState
from steelyard_worker.sources.run_dataset import RunDataset

# The limits of the cross-validation points, which keep a session's message small.
MAX_POINTS_PER_OUTPUT = 500
MAX_POINTS = 5_000
# With more objectives a hypervolume is slow, so the convergence curve has fewer steps.
MAX_OBJECTIVES_FOR_EVERY_STEP = 3
MAX_CONVERGENCE_STEPS = 16
# While runs continue, the message is logged again once the run count has grown by this fraction.
REFRESH_FRACTION = 0.02


def is_study_outdated(dataset: RunDataset, state: SessionState, are_runs_pending: bool) -> bool:
    """Return whether to log a new message. With `are_runs_pending`, a long study's may lag."""
    if state.study is None or state.study.acquisition != dataset.select_acquisition(state):
        return True
    tolerance = int(REFRESH_FRACTION * state.study.run_count) if are_runs_pending else 0
    return abs(dataset.success_count - state.study.run_count) > tolerance


def build_study_message(dataset: RunDataset, state: SessionState) -> Study:
    """Return the state of the study after the runs of `dataset`."""
    compiled_spec, problem = dataset.encoder.compiled_spec, dataset.encoder.problem
    study = Study(acquisition=dataset.select_acquisition(state), run_count=dataset.success_count)
    if dataset.surrogate:
        _add_cross_validation(study, dataset.surrogate, compiled_spec.output_names)
    reference_point = _get_reference_point(dataset, state)
    if reference_point:
        study.reference.update(zip(compiled_spec.objective_names, reference_point, strict=True))
        study.hypervolume = acquisition.compute_run_hypervolume(
            problem, dataset.runs, reference_point
        )

    runs = dataset.runs[dataset.runs.succeeded]
    outcomes, violation = problem.compute_outcomes(runs.inputs, runs.conditions, runs.outputs)
    outcomes = outcomes.masked_fill(~is_feasible(outcomes, violation)[:, None], torch.nan).cpu()
    if len(problem.objectives) == 1:
        study.convergence.extend(_compute_best_values(problem, outcomes))
    elif reference_point:
        study.convergence.extend(_compute_hypervolumes(problem, outcomes, reference_point))
    return study


def _add_cross_validation(study: Study, surrogate: Surrogate, output_names: Sequence[str]) -> None:
    result = surrogate.cross_validate()
    max_point_count = min(MAX_POINTS_PER_OUTPUT, MAX_POINTS // len(output_names))
    for column, name in enumerate(output_names):
        study.accuracy[name].rmse = float(result.rmse[column])
        study.accuracy[name].r_squared = float(result.r_squared[column])
        fields = (surrogate.runs.outputs, result.predicted, result.low, result.high)
        points = torch.stack([values[:, column] for values in fields], -1)
        points = points[points.isfinite().all(-1)]
        indices = _select_evenly(len(points), max_point_count)
        simulated, predicted, low, high = points[indices].T.tolist()
        message = CrossValidation(simulated=simulated, predicted=predicted, low=low, high=high)
        study.cross_validation[name].CopyFrom(message)


def _get_reference_point(dataset: RunDataset, state: SessionState) -> Sequence[float] | None:
    problem, names = dataset.encoder.problem, dataset.encoder.compiled_spec.objective_names
    # The first reference point is kept, so that hypervolumes remain comparable.
    if state.study and set(state.study.reference) == set(names):
        return [state.study.reference[name] for name in names]
    if len(dataset.runs) < acquisition.get_initial_run_count(problem) and state.progress.budget > (
        state.progress.finished
    ):
        return problem.reference_point
    return acquisition.infer_reference_point(problem, dataset.runs)


def _compute_best_values(problem: Problem, outcomes: Tensor) -> list[float]:
    """Return the best of `outcomes` (n, 1) after each row; NaN until a row is not NaN."""
    signed_outcomes = to_signed_outcomes(outcomes, problem.objectives)[:, 0]
    _, best_indices = signed_outcomes.nan_to_num(-math.inf).cummax(0)
    best_values: list[float] = outcomes[best_indices, 0].tolist()
    return best_values


def _compute_hypervolumes(
    problem: Problem, outcomes: Tensor, reference_point: Sequence[float]
) -> list[float]:
    """Return the hypervolume after each row of `outcomes` (n, m). NaN rows add nothing."""
    signed_outcomes = to_signed_outcomes(outcomes, problem.objectives).nan_to_num(-math.inf)
    signed_reference = apply_signs(outcomes.new_tensor(reference_point), problem.objectives)
    improving_indices = [
        index
        for index, row in enumerate(signed_outcomes)
        if not (signed_outcomes[:index] >= row).all(-1).any()
    ]
    if len(problem.objectives) > MAX_OBJECTIVES_FOR_EVERY_STEP:
        steps = _select_evenly(len(improving_indices), MAX_CONVERGENCE_STEPS)
        improving_indices = [improving_indices[step] for step in steps]
    hypervolumes = outcomes.new_zeros(len(outcomes))
    for index in improving_indices:
        hypervolumes[index] = compute_hypervolume(signed_outcomes[: index + 1], signed_reference)
    curve: list[float] = hypervolumes.cummax(0).values.tolist()
    return curve


def _select_evenly(count: int, max_count: int) -> list[int]:
    """Return up to `max_count` evenly spaced indices below `count`, with the first and the last."""
    indices = torch.linspace(0, count - 1, min(count, max_count), dtype=torch.float64)
    selected: list[int] = indices.round().long().tolist()
    return selected
