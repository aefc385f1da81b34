"""Batch selection: sequential greedy maximization with the Kriging believer heuristic."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from steelyard_engine.acquisition.context import AcquisitionContext
from steelyard_engine.acquisition.fallbacks import ExpectedViolationImprovement, UncertaintySampling
from steelyard_engine.acquisition.function import AcquisitionFunction
from steelyard_engine.acquisition.initial_design import (
    get_initial_run_count,
    sample_space_filling_runs,
)
from steelyard_engine.acquisition.registry import get_default_acquisition, load_acquisition
from steelyard_engine.acquisition.replication import select_replicate
from steelyard_engine.numerics.duplicates import remove_duplicate_rows
from steelyard_engine.optimization.maximize import maximize_acquisition
from steelyard_engine.preference import UtilityPosterior
from steelyard_engine.problem import Problem
from steelyard_engine.surrogate import Runs, Surrogate, can_fit_surrogate, fit_surrogate


# Not `inference_mode`: tensors cached under it would make the caller's models non-differentiable.
@torch.no_grad()
def propose_runs(
    problem: Problem,
    runs: Runs,
    pending: Tensor,
    run_count: int,
    *,
    acquisition: str | None = None,
    surrogate: Surrogate | None = None,
    utility_posteriors: Sequence[UtilityPosterior] = (),
    risk_level: float | None = None,
) -> tuple[Tensor, Tensor]:
    """Return the inputs (run_count, d) and conditions (run_count, r) to run next.

    No finished run and none of the `pending` runs (k, d + r) is repeated, so a finite space may
    yield fewer. The exception is the one run of `select_replicate`.

    `acquisition` is a registry name. `surrogate` must be fitted to this `problem` and
    these `runs`; if it is None, the default one is fitted. `AcquisitionContext` describes the rest.
    """
    acquisition_class = load_acquisition(acquisition or get_default_acquisition(problem), problem)
    _validate_utility_posteriors(utility_posteriors, problem)
    variable_count, pending = problem.space.variable_count, pending.to(runs.inputs)
    excluded = torch.cat([runs.points, pending])
    # The length of this sample also shows how many runs are left in a finite space.
    batch = sample_space_filling_runs(problem, excluded, run_count)
    if len(batch) and len(runs) >= get_initial_run_count(problem) and can_fit_surrogate(runs):
        surrogate = surrogate or fit_surrogate(problem, runs)
        context = AcquisitionContext(
            _condition_on_explained_failures(surrogate, runs),
            runs.inputs[runs.succeeded],
            _derive_seed(problem, len(runs)),
            utility_posteriors,
            risk_level,
        )
        unobserved = pending
        for _ in range(len(batch)):
            if len(unobserved):
                seed = _derive_seed(problem, len(excluded))
                context = context.condition_on_pending(unobserved, seed)
            unobserved = select_replicate(surrogate, runs, excluded)
            if not len(unobserved):
                unobserved = _select_next_run(context, acquisition_class, excluded)
            excluded = torch.cat([excluded, unobserved])
        batch = excluded[len(runs) + len(pending) :]
    return batch[:, :variable_count], batch[:, variable_count:]


def _derive_seed(problem: Problem, run_index: int) -> int:
    return int(np.random.SeedSequence([problem.seed % 2**64, run_index]).generate_state(1)[0])


def _condition_on_explained_failures(surrogate: Surrogate, runs: Runs) -> Surrogate:
    """Condition on the runs that failed in a failure region, as on pending runs.

    Otherwise their posterior variance never decreases, and the acquisition function keeps selecting
    nearby points. A failure that the inputs do not explain must not steer the search.
    """
    failures = runs[runs.failed]
    if not len(failures):
        return surrogate
    # The surrogate evaluates grids, of which only the diagonal is needed, so the blocks are small.
    blocks = zip(failures.inputs.split(8), failures.conditions.split(8), strict=True)
    probabilities = [surrogate.predict_success_probability(*block).diagonal() for block in blocks]
    failures = failures[torch.cat(probabilities) < 1 / 2]
    if not len(failures):
        return surrogate
    return surrogate.condition_on_pending(failures.inputs, failures.conditions)


def _rank_runs(function: AcquisitionFunction) -> Tensor:
    """Maximize `function`, and return runs (K, d + r), best first; none if no score is positive."""
    context, initial_points = function.context, function.initial_points
    if not len(initial_points):
        return context.surrogate.runs.points[:0]
    points, scores = maximize_acquisition(
        function, context.problem, initial_points, context.seed, function.maximizer_config
    )
    return function.select_runs(points, scores)


def _select_next_run(
    context: AcquisitionContext, acquisition_class: type[AcquisitionFunction], excluded: Tensor
) -> Tensor:
    """Return the best new run (1, d + r) of the first acquisition function that offers one."""
    if len(context.space_filling_designs):
        classes = (ExpectedViolationImprovement, acquisition_class, UncertaintySampling)
        for function_class in classes:
            new_runs = remove_duplicate_rows(_rank_runs(function_class(context)), excluded)
            if len(new_runs):
                return new_runs[:1]
    return sample_space_filling_runs(context.problem, excluded, 1)


def _validate_utility_posteriors(posteriors: Sequence[UtilityPosterior], problem: Problem) -> None:
    for posterior in posteriors:
        if posterior.candidates.objectives != problem.objectives:
            raise ValueError(
                f"utility_posteriors must be over the problem's objectives {problem.objectives}, "
                f"got {posterior.candidates.objectives}."
            )
