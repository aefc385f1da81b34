"""Total Sobol indices, by Jansen's estimator on randomized quasi-Monte Carlo samples.

An input's total index is half the mean squared change of an objective when that input alone is
drawn again, divided by the objective's variance (Jansen 1999). Variables are uniform over the
designs that satisfy the input constraints, and conditions follow their distributions.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from scipy import stats
from torch import Tensor

from steelyard_engine.guidance.intervals import Estimate
from steelyard_engine.numerics.sampling import create_rng, draw_sobol_samples
from steelyard_engine.optimization.candidates import sample_feasible_designs
from steelyard_engine.problem import Problem
from steelyard_engine.surrogate import Surrogate
from steelyard_engine.surrogate.calibration import INTERVAL_PROBABILITY

PointEvaluator = Callable[[Tensor, Tensor], Tensor]
"""Maps inputs (n, d) and conditions (n, r), paired row by row, to outcomes (n, m)."""

_PREDICTION_BLOCK_SIZE = 2048


@dataclass(frozen=True)
class SobolConfig:
    """There are `replicate_count` independent samples of `sample_count` base points each.

    The surrogate's uncertainty comes from `draw_count` joint draws on a smaller grid, whose base
    has up to `grid_design_count` designs and `grid_scenario_count` scenarios.
    """

    replicate_count: int = 8
    sample_count: int = 512
    draw_count: int = 40
    grid_design_count: int = 64
    grid_scenario_count: int = 16
    max_grid_design_count: int = 1024


DEFAULT_SOBOL_CONFIG = SobolConfig()


class _ResampledPoints(NamedTuple):
    """N base points, then the same with one variable, or one factor, drawn again.

    `designs` is (1 + d, N, d), and `conditions` is (1 + f, N, r). Where `is_feasible` (1 + d, N) is
    false, the design violated the input constraints, and was replaced by its base design.
    """

    designs: Tensor
    conditions: Tensor
    is_feasible: Tensor


def compute_sobol_indices(
    problem: Problem,
    evaluate: PointEvaluator,
    seed: int,
    config: SobolConfig = DEFAULT_SOBOL_CONFIG,
) -> Estimate:
    """Return `estimate_sobol_indices` of the function `evaluate`."""
    outcomes = evaluate(*sample_sobol_points(problem, seed, config))
    return estimate_sobol_indices(problem, outcomes, seed, config)


def sample_sobol_points(
    problem: Problem, seed: int, config: SobolConfig = DEFAULT_SOBOL_CONFIG
) -> tuple[Tensor, Tensor]:
    """Return the inputs (n, d) and conditions (n, r) to evaluate. The inputs are all feasible."""
    inputs, conditions = [], []
    for points in _sample_replicates(problem, seed, config):
        inputs += [*points.designs, *[points.designs[0]] * len(points.conditions[1:])]
        conditions += [*[points.conditions[0]] * len(points.designs), *points.conditions[1:]]
    return torch.cat(inputs), torch.cat(conditions)


def estimate_sobol_indices(
    problem: Problem, outcomes: Tensor, seed: int, config: SobolConfig = DEFAULT_SOBOL_CONFIG
) -> Estimate:
    """Return the total indices (d + r, m), given the `outcomes` (n, m) at `sample_sobol_points`.

    Non-finite outcomes are ignored. The columns of a joint factor share its index. An index is NaN
    if the variable cannot change alone, as under an equality constraint. The interval covers the
    sampling error.
    """
    samples = _sample_replicates(problem, seed, config)
    values = outcomes.unflatten(0, (len(samples), -1, config.sample_count)).movedim(0, 1)
    values = values.masked_fill(~values.isfinite(), torch.nan)
    is_feasible = torch.stack([points.is_feasible for points in samples], 1).to(values.device)
    values[: len(is_feasible)].masked_fill_(~is_feasible[..., None], torch.nan)
    indices = _apply_jansen_estimator(problem, values.flatten(1, 2))
    replicates = torch.stack([_apply_jansen_estimator(problem, each) for each in values.unbind(1)])
    squared_error = (replicates - replicates.nanmean(0)).square().nanmean(0) / (len(samples) - 1)
    t_quantile = float(stats.t.ppf((1 + INTERVAL_PROBABILITY) / 2, len(samples) - 1))
    half_width = t_quantile * squared_error.sqrt()
    return _clamp_indices(Estimate(indices, indices - half_width, indices + half_width))


def compute_surrogate_sobol_indices(
    surrogate: Surrogate, seed: int, config: SobolConfig = DEFAULT_SOBOL_CONFIG
) -> Estimate:
    """Return the total indices (d + r, m) of the predicted outcomes.

    The interval covers both the sampling error and the surrogate's posterior uncertainty.
    """
    problem, like = surrogate.problem, surrogate.runs.inputs

    def predict_points(inputs: Tensor, conditions: Tensor) -> Tensor:
        output_indices, outcomes = range(surrogate.runs.outputs.shape[1]), []
        points = torch.cat([inputs, conditions], -1).to(like)[:, None]
        for block in points.split(_PREDICTION_BLOCK_SIZE):
            parts = block[..., : inputs.shape[1]], block[..., inputs.shape[1] :]
            means = [surrogate.predict_joint(*parts, index).mean for index in output_indices]
            outcomes.append(problem.compute_outcomes(*parts, torch.stack(means, -1))[0][:, 0])
        return torch.cat(outcomes)

    value, low, high = compute_sobol_indices(problem, predict_points, seed, config)
    errors = Estimate.from_samples(torch.zeros_like(value), _sample_errors(surrogate, seed, config))
    low, high = value - (value - low).hypot(errors.low), value + (high - value).hypot(errors.high)
    return _clamp_indices(Estimate(value, low, high))


def _sample_errors(surrogate: Surrogate, seed: int, config: SobolConfig) -> Tensor:
    """Return the indices (K, d + r, m) of joint draws, minus those of the prediction.

    Both use the same small grid, so most of its sampling error cancels.
    """
    problem, like = surrogate.problem, surrogate.runs.inputs
    design_count = math.ceil(config.max_grid_design_count / (1 + problem.space.variable_count))
    design_count = min(config.grid_design_count, design_count)
    points = _resample_points(problem, max(design_count, config.grid_scenario_count), seed)
    designs = points.designs[:, :design_count].to(like)
    conditions = points.conditions[:, : config.grid_scenario_count].to(like)
    is_infeasible = ~points.is_feasible[:, :design_count, None, None].to(like.device)
    grid = designs.flatten(0, 1), conditions.flatten(0, 1)

    def compute_indices(outputs: Tensor) -> Tensor:
        outcomes, _ = problem.compute_outcomes(grid[0][:, None], grid[1], outputs)
        outcomes = outcomes.reshape(*designs.shape[:2], *conditions.shape[:2], -1)
        by_variable = outcomes[:, :, 0].masked_fill(is_infeasible, torch.nan)
        values = torch.cat([by_variable, outcomes[0, :, 1:].transpose(0, 1)])
        return _apply_jansen_estimator(problem, values.flatten(1, 2))

    blocks = surrogate.sample_outputs(*grid, config.draw_count, seed)
    draws = torch.stack([compute_indices(outputs) for block in blocks for outputs in block])
    return draws - compute_indices(surrogate.predict_mean(*grid))


def _apply_jansen_estimator(problem: Problem, values: Tensor) -> Tensor:
    """Return the indices (d + r, m), given outcomes (1 + d + f, N, m) at resampled points."""
    deviations = values - values[0].nanmean(0)
    variance = deviations.square().nanmean((0, 1))
    # Rounding errors are all that vary in a constant objective.
    is_constant = variance <= 1e-24 * values.square().nanmean((0, 1))
    changes = (values[1:] - values[0]).square().nanmean(1) / 2
    indices = (changes / variance).masked_fill(is_constant, 0)
    column_counts = [1] * problem.space.variable_count
    column_counts += [len(factor.variables) for factor in problem.conditions.factors]
    return indices.repeat_interleave(torch.tensor(column_counts, device=indices.device), 0)


def _clamp_indices(estimate: Estimate) -> Estimate:
    return Estimate(*(part.clamp(0, 1) for part in estimate))


def _sample_replicates(problem: Problem, seed: int, config: SobolConfig) -> list[_ResampledPoints]:
    seeds = create_rng(seed).integers(2**31, size=config.replicate_count).tolist()
    return [_resample_points(problem, config.sample_count, each) for each in seeds]


def _resample_points(problem: Problem, count: int, seed: int) -> _ResampledPoints:
    space, variable_count = problem.space, problem.space.variable_count
    dimension = variable_count + len(problem.conditions.factors)
    # Axis 0 holds the base points, then their replacements.
    unit = draw_sobol_samples(2 * dimension, count, seed).unflatten(1, (2, -1)).transpose(0, 1)
    columns = zip(space.variables, unit.unbind(-1), strict=False)
    inputs = torch.stack([variable.from_unit(column) for variable, column in columns], -1)
    if problem.input_violation is not None:
        rng = create_rng(seed)
        feasible = sample_feasible_designs(problem, 2 * count, rng)
        if not len(feasible):
            raise ValueError("Sensitivity indices need a design that meets the input constraints.")
        feasible = feasible[rng.permutation(2 * count) % len(feasible)].view(inputs.shape)
        inputs = feasible.where(space.compute_active_mask(feasible), inputs)

    designs = space.canonicalize_inputs(_swap_columns(inputs).flatten(0, 1))
    is_feasible = problem.satisfies_input_constraints(designs).view(-1, count)
    designs = designs.view(-1, count, variable_count)
    probabilities = _swap_columns(unit[..., variable_count:])
    conditions = torch.stack([problem.conditions.compute_quantiles(p) for p in probabilities])
    return _ResampledPoints(
        designs.where(is_feasible[..., None], designs[0]), conditions, is_feasible
    )


def _swap_columns(pair: Tensor) -> Tensor:
    """Return the first of `pair` (2, N, k), then k copies that take one column from the second."""
    is_swapped = torch.eye(pair.shape[-1] + 1, dtype=torch.bool)[:, None, 1:]
    return pair[1].where(is_swapped, pair[0])
