"""Hypervolume reference points, and the hypervolume of the finished runs."""

from collections.abc import Sequence

import torch
from torch import Tensor

from steelyard_engine.designs import is_feasible
from steelyard_engine.objectives import apply_signs, to_signed_outcomes
from steelyard_engine.pareto.bounds import compute_padded_bounds
from steelyard_engine.pareto.dominance import compute_front_mask
from steelyard_engine.pareto.hypervolume import compute_hypervolume
from steelyard_engine.problem import Problem
from steelyard_engine.surrogate import Runs


def infer_reference_point(problem: Problem, runs: Runs) -> tuple[float, ...] | None:
    """Return the problem's reference point, or else one just beyond the worst feasible run.

    The point is in the user's signs, and is a distance for an objective with a target. It is None
    while no run is feasible. It is loose enough to be held fixed while the front grows.
    """
    signed_outcomes = _get_feasible_signed_outcomes(problem, runs)
    if problem.reference_point is not None or not len(signed_outcomes):
        return problem.reference_point
    lower_bound, _ = compute_padded_bounds(signed_outcomes)
    return tuple(apply_signs(lower_bound, problem.objectives).tolist())


def compute_run_hypervolume(
    problem: Problem, runs: Runs, reference_point: Sequence[float]
) -> float:
    """Return the hypervolume that the feasible runs dominate, whatever their conditions."""
    signed_outcomes = _get_feasible_signed_outcomes(problem, runs)
    signed_reference = apply_signs(signed_outcomes.new_tensor(reference_point), problem.objectives)
    return compute_hypervolume(signed_outcomes, signed_reference)


def infer_signed_reference_point(
    problem: Problem, signed_outcomes: Tensor, feasible: Tensor, margin: float = 0.1
) -> Tensor:
    """Return the signed reference point (m,) for an acquisition function.

    It is the problem's, or else beyond the nadir of the fronts of `signed_outcomes` (N, S, m) by
    `margin` times their range.
    """
    if problem.reference_point is not None:
        return apply_signs(signed_outcomes.new_tensor(problem.reference_point), problem.objectives)
    overall_bound, _ = compute_padded_bounds(signed_outcomes)
    front = signed_outcomes[compute_front_mask(signed_outcomes, feasible)]
    if not len(front):
        return overall_bound
    front_bound, _ = compute_padded_bounds(front, margin)
    # An objective that is constant on the front gives no scale for the margin.
    return torch.where(front.amax(0) > front.amin(0), front_bound, overall_bound)


def _get_feasible_signed_outcomes(problem: Problem, runs: Runs) -> Tensor:
    runs = runs[runs.succeeded]
    if not len(runs):
        return runs.inputs.new_zeros(0, len(problem.objectives))
    outcomes, violation = problem.compute_outcomes(runs.inputs, runs.conditions, runs.outputs)
    return to_signed_outcomes(outcomes[is_feasible(outcomes, violation)], problem.objectives)
