"""The cost of a query, compared with BoTorch's PairwiseGP and EUBO maximized by CMA-ES."""

import itertools
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress

import cma  # type: ignore[import-untyped]
import numpy as np
import torch
from botorch.acquisition.preference import AnalyticExpectedUtilityOfBestOption
from botorch.exceptions.errors import ModelFittingError
from botorch.fit import fit_gpytorch_mll
from botorch.models.pairwise_gp import PairwiseGP, PairwiseLaplaceMarginalLogLikelihood
from botorch.models.transforms import Normalize

from benchmarks.search.problems import Task
from benchmarks.search.sessions import create_respondent, simulate_session
from steelyard_engine.preference import Answer
from steelyard_engine.problem import Problem
from steelyard_engine.search import SearchConfig

QUERY_COUNT = 30
BASELINE_ANSWER_COUNT = 15
# The fewest evaluations that the code of Huber et al. spends on a query.
PAPER_EVALUATION_BUDGET = 100_000


def measure_query_cost(task: Task, baseline_budget: int) -> dict[str, float]:
    """Return CPU seconds and evaluations: our mean, and the baseline's for the middle query."""
    problem, respondent = Problem(task.space, task.objectives), create_respondent(task, 0, seed=0)
    trace = simulate_session(task, problem, SearchConfig(), respondent, QUERY_COUNT - 1)
    costs = _measure_baseline(task, trace.answers[:BASELINE_ANSWER_COUNT], baseline_budget)
    measurements = {
        "seconds": np.mean(trace.cpu_seconds),
        "evaluations": np.mean(trace.evaluation_counts),
    }
    for variant, (seconds, evaluation_count) in (("single", costs[0]), ("restarted", costs[-1])):
        measurements |= {f"{variant}_seconds": seconds, f"{variant}_evaluations": evaluation_count}
    return {name: round(float(value), 4) for name, value in measurements.items()}


def _measure_baseline(
    task: Task, answers: Sequence[Answer], budget: int
) -> list[tuple[float, int]]:
    """Return the cumulative seconds and evaluations after each CMA-ES restart, up to `budget`."""
    start_time, evaluation_count, costs = time.process_time(), 0, []
    with warnings.catch_warnings(action="ignore"):
        eubo = AnalyticExpectedUtilityOfBestOption(_fit_pairwise_gp(answers))
        for seed in itertools.count(1):
            evaluation_count += _run_cma_es(task, eubo, seed, budget - evaluation_count)
            costs.append((time.process_time() - start_time, evaluation_count))
            if evaluation_count >= budget:
                break
    return costs


def _fit_pairwise_gp(answers: Sequence[Answer]) -> PairwiseGP:
    winner_first = [answer.options.flip(0) if answer.best else answer.options for answer in answers]
    points, comparisons = torch.cat(winner_first).unique(dim=0, return_inverse=True)
    model = PairwiseGP(points, comparisons.view(-1, 2), input_transform=Normalize(points.shape[1]))
    with suppress(ModelFittingError):
        fit_gpytorch_mll(PairwiseLaplaceMarginalLogLikelihood(model.likelihood, model))
    return model.eval()


@torch.no_grad()
def _run_cma_es(
    task: Task, eubo: AnalyticExpectedUtilityOfBestOption, seed: int, budget: int
) -> int:
    """Maximize `eubo` over both designs with pycma's defaults, and return the evaluation count."""
    variable_count = task.space.variable_count
    options = {"bounds": [0, 1], "seed": seed, "verbose": -9, "maxfevals": budget / 2}
    strategy = cma.CMAEvolutionStrategy(np.full(2 * variable_count, 0.5), 0.3, options)
    while not strategy.stop():
        pairs = strategy.ask()
        unit_points = torch.from_numpy(np.array(pairs)).view(-1, variable_count)
        outcomes = task.evaluate(task.space.from_unit(unit_points)).outcomes
        strategy.tell(pairs, (-eubo(outcomes.view(len(pairs), 2, -1))).tolist())
    return 2 * int(strategy.countevals)
