"""Selection among noisy designs, by successive halving (Karnin, Koren and Somekh 2013).

The designs that look best after a search are those whose noise was favorable. Each stage therefore
uses fresh replicates, and the reported means come from replicates that selected nothing.
"""

import math

import numpy as np
import torch
from torch import Tensor

from steelyard_engine.designs import Designs
from steelyard_engine.numerics.sampling import create_rng, select_farthest_points
from steelyard_engine.objectives import Goal, to_signed_outcomes
from steelyard_engine.pareto.dominance import compute_pareto_ranks
from steelyard_engine.problem import Problem
from steelyard_engine.search.config import SearchConfig
from steelyard_engine.search.estimator import DesignEstimator
from steelyard_engine.search.initial_search import select_archive
from steelyard_engine.search.simulation import Simulation

_RACE_STREAM_ID = 2**31 + 2


def race_designs(
    estimator: DesignEstimator, candidates: Designs, search_config: SearchConfig
) -> Simulation[Designs]:
    """Return the archive of the best `candidates`, with unbiased means and their intervals."""
    problem, config = estimator.problem, estimator.config.replication
    finalist_count = config.finalist_count
    if len(problem.objectives) == 1:
        finalist_count = config.single_objective_finalist_count
    stage_count = 1 + int(math.log2(config.race_design_count / finalist_count))
    # The final estimate takes the rows of two stages.
    row_count = min(
        config.stage_row_count * math.sqrt(estimator.scenario_count),
        estimator.simulator.remaining_budget / (stage_count + 2),
    )
    min_design_cost = config.search_replicate_count * estimator.scenario_count
    design_count = int(min(config.race_design_count, row_count / min_design_cost))
    survivors, rng = candidates[~candidates.failed], create_rng(problem.seed, _RACE_STREAM_ID)
    for stage in range(stage_count):
        if not survivors or not design_count:
            break
        count = max(design_count >> stage, min(design_count, finalist_count))
        inputs = survivors.inputs[_order_designs(problem, survivors, rng)[:count]]
        replicate_count = estimator.count_replicates(row_count, len(inputs))
        designs = yield from estimator.replicate_designs(
            inputs, replicate_count, config.selection_z_score
        )
        survivors = designs[~designs.failed]
    archive = select_archive(problem, survivors, search_config)
    archive = _thin_designs(problem, archive, config.final_designs_per_objective)
    replicate_count = estimator.count_replicates(2 * row_count, len(archive))
    estimates = yield from estimator.replicate_designs(
        archive.inputs,
        replicate_count,
        config.final_z_score,
        min(len(archive), config.max_rival_count),
    )
    return estimates[estimates.get_presentable_indices()] if estimates.feasible.any() else archive


def _thin_designs(problem: Problem, designs: Designs, count_per_objective: int) -> Designs:
    """Return well-separated `designs`, so that noise seldom decides between neighbors."""
    count = count_per_objective * len(problem.objectives)
    if not count or len(designs) <= count:
        return designs
    outcomes = problem.get_objective_values(designs)
    return designs[select_farthest_points((outcomes / outcomes.std(0)).nan_to_num(0, 0, 0), count)]


def _order_designs(problem: Problem, designs: Designs, rng: np.random.Generator) -> Tensor:
    """Return the indices of `designs` by violation, then by Pareto rank, then at random."""
    keys = [rng.random(len(designs)), designs.violation.numpy()]
    if problem.objectives and all(item.goal is not Goal.UNDIRECTED for item in problem.objectives):
        outcomes = to_signed_outcomes(problem.get_objective_values(designs), problem.objectives)
        ranks = compute_pareto_ranks(outcomes[:, None], designs.feasible[:, None])
        keys.insert(1, ranks[:, 0].numpy())
    return torch.from_numpy(np.lexsort(keys))
