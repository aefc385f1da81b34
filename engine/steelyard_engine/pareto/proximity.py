"""Proximity of a design to the conditional Pareto front (Trappler et al. 2024)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from steelyard_engine.numerics.devices import get_execution_profile
from steelyard_engine.numerics.padding import PackedRows, split_padded_batch, split_range
from steelyard_engine.objectives import Objective, get_directions
from steelyard_engine.pareto.bounds import compute_padded_bounds
from steelyard_engine.pareto.rays import compute_ray_lengths


def infer_origin(signed_outcomes: Tensor, objectives: Sequence[Objective]) -> Tensor:
    """Return the signed point (m,) from which proximity is measured by default.

    It is zero for a minimized outcome that is always positive, and otherwise the padded best value.
    """
    is_minimized = get_directions(objectives, signed_outcomes) < 0
    is_positive = ~(signed_outcomes >= 0).flatten(end_dim=-2).any(0)
    return torch.where(is_minimized & is_positive, 0, compute_padded_bounds(signed_outcomes)[1])


def compute_proximity(
    signed_outcomes: Tensor,
    feasible: Tensor,
    front_mask: Tensor,
    origin: Tensor,
    design_indices: Tensor,
) -> Tensor:
    """Return the proximity ρ (n, S) of the designs at `design_indices` (n,) to each front.

    ρ is the factor by which a design's offset from `origin` must shrink to reach the front: one on
    the front, and zero where the design is infeasible. `signed_outcomes` is (N, S, m), and both
    masks are (N, S).
    """
    is_dominated = (feasible & ~front_mask)[design_indices]
    dominated, fronts = PackedRows.from_mask(is_dominated.T), PackedRows.from_mask(front_mask.T)
    proximity = front_mask[design_indices].T.to(signed_outcomes)
    if not dominated.indices.numel():
        return proximity.T
    signed_outcomes = signed_outcomes.transpose(0, 1)
    points = origin - dominated.pack_rows(signed_outcomes[:, design_indices])
    front_points = origin - fronts.pack_rows(signed_outcomes)
    # Relative to each objective's largest offset, float32 gives ρ to seven digits. A posterior
    # sample can be better than the origin, so offsets are clamped to stay positive.
    scales = torch.cat([points, front_points], 1).nan_to_num(0).abs().amax(1, keepdim=True)
    points, front_points = (
        (offsets / scales.clamp(min=1e-300)).clamp(min=1e-9).float()
        for offsets in (points, front_points)
    )
    points, front_points = points.nan_to_num(1), front_points.nan_to_num(torch.inf)
    lengths, block_size = torch.ones_like(points[..., 0]), get_execution_profile(points).block_size
    for batch, row_count, front_size in split_padded_batch(
        dominated.counts, fronts.counts, 2 * block_size
    ):
        rays = front_points[batch, :front_size]
        for rows in split_range(row_count, 2 * block_size // max(1, len(rays) * front_size)):
            lengths[batch, rows] = compute_ray_lengths(points[batch, rows], rays).amax(-1)
    return dominated.unpack_values(1 / lengths.clamp(min=1).to(proximity), proximity).T
