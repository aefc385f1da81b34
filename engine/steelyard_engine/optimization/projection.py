"""Projection of inputs onto the zero set of a black-box constraint violation.

Random variation almost never lands in a thin feasible set, such as that of an equality. Newton
steps along finite-difference gradients do. The functions are generators that yield inputs (n, d)
and receive their violation (n,), so they serve both input and outcome constraints.
"""

from collections.abc import Generator
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

import numpy as np
import torch
from torch import Tensor

from steelyard_engine.space import Space

T = TypeVar("T")

ViolationQueries: TypeAlias = Generator[Tensor, Tensor, T]


@dataclass(frozen=True)
class ProjectionConfig:
    """The constants of `project_inputs`. Distances are fractions of each variable's range."""

    max_newton_steps: int = 24
    max_coordinate_steps: int = 8
    # The finite-difference step is this fraction of the distance to the boundary, within the range.
    difference_fraction: float = 1e-3
    difference_range: tuple[float, float] = (1e-13, 1e-6)
    # A step this much longer than Newton's ends strictly inside the region of an inequality.
    overshoot_fraction: float = 1e-3
    # A plain Newton step is taken if it leaves at most this fraction of the violation.
    sufficient_decrease: float = 0.1
    converged_distance: float = 1e-14
    min_orthogonal_fraction: float = 1e-6


DEFAULT_PROJECTION_CONFIG = ProjectionConfig()


def project_inputs(
    space: Space,
    inputs: Tensor,
    violation: Tensor,
    rng: np.random.Generator,
    config: ProjectionConfig = DEFAULT_PROJECTION_CONFIG,
) -> ViolationQueries[tuple[Tensor, Tensor]]:
    """Return `inputs` (n, d) moved to nearby feasible points, and their remaining violation (n,).

    Categorical variables are not changed, and neither is a row whose `violation` is undefined.
    """
    inputs, violation = inputs.clone(), violation.nan_to_num(torch.inf, torch.inf)
    if any(not variable.step for variable in space.variables):
        yield from _take_newton_steps(space, inputs, violation, config)
    yield from _take_coordinate_steps(space, inputs, violation, rng, config)
    return inputs, violation


def _take_newton_steps(
    space: Space, inputs: Tensor, violation: Tensor, config: ProjectionConfig
) -> ViolationQueries[None]:
    """Move the continuous variables, and update `inputs` and `violation` in place.

    The violation is a sum over constraints, on which plain steps zigzag. A step that is orthogonal
    to the earlier gradients keeps their progress, and solves k linear equalities in k steps.
    """
    rows = _find_violating_rows(violation)
    ranges = _get_ranges(space)
    is_continuous = torch.tensor([not variable.step for variable in space.variables])
    distances = torch.ones_like(violation[rows])
    basis = inputs.new_zeros(len(rows), 0, space.variable_count)
    for _ in range(config.max_newton_steps):
        if not len(rows):
            break
        points, values = inputs[rows], violation[rows]
        sizes = (config.difference_fraction * distances).clamp(*config.difference_range)
        offsets, probe_values = yield from _probe_axes(
            space, points, sizes[:, None] * ranges * is_continuous
        )
        gradients = _estimate_gradients(offsets, probe_values) * ranges
        norms = gradients.norm(dim=1)
        orthogonal = gradients - ((basis @ gradients[..., None]) * basis).sum(1)
        is_independent = orthogonal.norm(dim=1) > config.min_orthogonal_fraction * norms
        orthogonal = orthogonal.where(is_independent[:, None], gradients)

        directions = torch.stack([gradients, gradients, orthogonal], 1)
        steps = directions * (values[:, None] / directions.square().sum(-1))[..., None]
        steps[:, 0] *= 1 + config.overshoot_fraction
        targets = points[:, None] - steps.nan_to_num(0, 0, 0) * ranges
        candidates = _snap_to_space(space, targets)
        candidate_values = yield from _query_violation(candidates)
        overshot_values, plain_values, orthogonal_values = candidate_values.T
        is_plain = plain_values <= orthogonal_values.minimum(config.sufficient_decrease * values)
        choices = torch.where(overshot_values <= 0, 0, torch.where(is_plain, 1, 2))
        chosen = (torch.arange(len(rows)), choices)
        is_defined = candidate_values[chosen].isfinite()
        inputs[rows[is_defined]] = candidates[chosen][is_defined]
        violation[rows[is_defined]] = candidate_values[chosen][is_defined]

        # A plain step or a bound undoes the progress along the earlier gradients.
        basis = basis * (is_independent & ~is_plain)[:, None, None]
        new_vectors = torch.nn.functional.normalize(directions[chosen], dim=1, eps=1e-300)
        is_unclamped = (candidates[chosen] == targets[chosen]).all(1)
        basis = torch.cat([basis, new_vectors[:, None]], 1) * is_unclamped[:, None, None]
        distances = violation[rows] / norms
        is_open = is_defined & (distances > config.converged_distance) & distances.isfinite()
        rows, distances, basis = rows[is_open], distances[is_open], basis[is_open]


def _take_coordinate_steps(
    space: Space,
    inputs: Tensor,
    violation: Tensor,
    rng: np.random.Generator,
    config: ProjectionConfig,
) -> ViolationQueries[None]:
    """Move one variable at a time, and update `inputs` and `violation` in place.

    This moves stepped variables, and removes the rounding error that an exact equality rejects.
    """
    rows = _find_violating_rows(violation)
    is_ordered = torch.tensor([not variable.categorical for variable in space.variables])
    level_steps = inputs.new_tensor([variable.step for variable in space.variables])
    probe_sizes = level_steps.maximum(config.difference_range[1] * _get_ranges(space)) * is_ordered
    for _ in range(config.max_coordinate_steps):
        if not len(rows):
            break
        points, values = inputs[rows], violation[rows]
        offsets, probe_values = yield from _probe_axes(space, points, probe_sizes.expand_as(points))
        slopes = ((probe_values - values[:, None, None]) / offsets).nan_to_num(0, 0, 0).abs()
        min_sizes = level_steps.maximum(torch.from_numpy(np.spacing(points.abs().numpy())))
        sizes = (values[:, None] / slopes.amax(1)).maximum(min_sizes).nan_to_num(0, 0, 0)
        candidates = _build_axis_moves(space, points, sizes).flatten(1, 2)
        # Shuffling breaks ties, so that no variable absorbs every correction.
        order = torch.from_numpy(rng.random(candidates.shape[:2])).argsort(1)
        candidate_values = yield from _query_violation(candidates)
        best_values, positions = candidate_values.gather(1, order).min(1)
        row_numbers = torch.arange(len(rows))
        best_candidates = candidates[row_numbers, order[row_numbers, positions]]
        is_improved = best_values < values
        inputs[rows[is_improved]] = best_candidates[is_improved]
        violation[rows[is_improved]] = best_values[is_improved]
        rows = rows[is_improved & (best_values > 0)]


def _probe_axes(
    space: Space, points: Tensor, sizes: Tensor
) -> ViolationQueries[tuple[Tensor, Tensor]]:
    """Return the actual offsets (n, 2, d) of moves by ± `sizes` (n, d), and their violation."""
    probes = _build_axis_moves(space, points, sizes)
    values = yield from _query_violation(probes)
    return probes.diagonal(dim1=-2, dim2=-1) - points[:, None], values


def _estimate_gradients(offsets: Tensor, probe_values: Tensor) -> Tensor:
    """Return central differences (n, d), which are zero where descent would leave the bounds."""
    gradients = (probe_values[:, 0] - probe_values[:, 1]) / (offsets[:, 0] - offsets[:, 1])
    descent_offsets = torch.where(gradients < 0, offsets[:, 0], offsets[:, 1])
    return gradients.nan_to_num(0, 0, 0) * (descent_offsets != 0)


def _build_axis_moves(space: Space, points: Tensor, sizes: Tensor) -> Tensor:
    """Return `points` with each variable raised, then lowered, by its size: (n, 2, d, d)."""
    moves = torch.diag_embed(torch.stack([sizes, -sizes], 1))
    return _snap_to_space(space, points[:, None, None] + moves)


def _query_violation(points: Tensor) -> ViolationQueries[Tensor]:
    """Return the violation (...) of `points` (..., d), which is infinite where undefined."""
    violation = yield points.flatten(end_dim=-2)
    return violation.nan_to_num(torch.inf, torch.inf).reshape(points.shape[:-1])


def _snap_to_space(space: Space, points: Tensor) -> Tensor:
    """Return valid inputs. Unlike `from_unit`, this keeps every bit of a continuous value."""
    lows, highs = points.new_tensor([(item.low, item.high) for item in space.variables]).T
    points = points.clamp(lows, highs)
    for index, variable in enumerate(space.variables):
        if variable.step:
            points[..., index] = variable.from_unit(variable.to_unit(points[..., index]))
    return space.canonicalize_inputs(points)


def _get_ranges(space: Space) -> Tensor:
    ranges = [variable.high - variable.low for variable in space.variables]
    return torch.tensor(ranges, dtype=torch.float64)


def _find_violating_rows(violation: Tensor) -> Tensor:
    return ((violation > 0) & violation.isfinite()).nonzero()[:, 0]
