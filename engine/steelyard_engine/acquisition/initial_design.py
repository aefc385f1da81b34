"""The space-filling runs that precede the surrogate."""

import torch
from torch import Tensor

from steelyard_engine.numerics.duplicates import remove_duplicate_rows
from steelyard_engine.numerics.sampling import draw_sobol_samples, select_farthest_points
from steelyard_engine.optimization.candidates import build_candidate_designs
from steelyard_engine.optimization.rounding import round_inputs
from steelyard_engine.problem import Problem

# Extra samples, which replace those that are duplicates or violate the input constraints.
_SPARE_SAMPLE_COUNT = 1024
# The number of feasible designs from which those of a tightly constrained space are selected.
_MIN_POOL_SIZE = 256


def get_initial_run_count(problem: Problem) -> int:
    """Return how many runs must finish before an acquisition function selects the next."""
    return max(problem.space.variable_count + problem.conditions.space.variable_count + 2, 5)


def sample_space_filling_runs(problem: Problem, excluded: Tensor, run_count: int) -> Tensor:
    """Return the first `run_count` feasible Sobol runs (d + r) that are not among `excluded`."""
    variable_count, total_count = problem.space.variable_count, len(excluded) + run_count
    dimension = variable_count + len(problem.conditions.factors)
    samples = draw_sobol_samples(dimension, total_count + _SPARE_SAMPLE_COUNT, problem.seed)
    inputs = problem.space.from_unit(samples[:, :variable_count])
    runs = torch.cat(
        [inputs, problem.conditions.compute_quantiles(samples[:, variable_count:])], -1
    )
    runs = runs[problem.satisfies_input_constraints(inputs)].to(excluded)
    # Sessions of earlier releases hold these runs unrounded.
    runs = _round_runs(problem, remove_duplicate_rows(runs, excluded))
    runs = remove_duplicate_rows(runs, excluded)
    if len(runs) < run_count:
        grid_runs = _enumerate_grid_runs(problem, total_count, like=excluded)
        runs = remove_duplicate_rows(torch.cat([runs, grid_runs]), excluded)
    return runs[:run_count]


def _round_runs(problem: Problem, runs: Tensor) -> Tensor:
    inputs, conditions = runs.tensor_split([problem.space.variable_count], -1)
    return torch.cat(
        [round_inputs(problem, inputs), problem.conditions.round_conditions(conditions)], -1
    )


def _enumerate_grid_runs(problem: Problem, run_count: int, like: Tensor) -> Tensor:
    """Return up to `run_count` distinct runs of a finite or tightly constrained space."""
    no_designs = like[:0, : problem.space.variable_count]
    pool_size = max(_MIN_POOL_SIZE, 2 ** run_count.bit_length())
    pool = build_candidate_designs(problem, no_designs, problem.seed, pool_size)
    designs = pool[select_farthest_points(problem.space.encode_features(pool), run_count)]
    scenarios, _ = problem.conditions.sample_space_filling_scenarios(
        run_count + _SPARE_SAMPLE_COUNT, problem.seed
    )
    scenarios = remove_duplicate_rows(scenarios.to(like))
    # Walk along the diagonals of the grid, so that consecutive runs differ in both parts.
    indices = torch.arange(min(run_count, len(designs) * len(scenarios)))
    rows, diagonals = indices % max(1, len(designs)), indices // max(1, len(designs))
    return torch.cat([designs[rows], scenarios[(rows + diagonals) % len(scenarios)]], -1)
