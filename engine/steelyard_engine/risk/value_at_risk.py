"""Multivariate value at risk (MVaR) and its hypervolume."""

from dataclasses import dataclass

import torch
from torch import Tensor

from steelyard_engine.numerics.devices import get_execution_profile
from steelyard_engine.numerics.duplicates import group_duplicate_rows
from steelyard_engine.pareto.dominance import is_nondominated
from steelyard_engine.pareto.rays import compute_ray_lengths, sample_rays
from steelyard_engine.risk.measures import PROBABILITY_TOLERANCE, count_tail_scenarios


@dataclass(frozen=True)
class MultivariateVaR:
    """The non-dominated points that a design attains with probability at least `risk_level`.

    A design attains a point in a scenario if it weakly dominates the point, and so never where it
    failed (NaN). All signed outcomes lie between `reference_point` and `upper_bound` (m,). The set
    is exact on a grid of up to `max_grid_cells`, and otherwise estimated along `ray_count` rays.
    """

    risk_level: float
    reference_point: Tensor
    upper_bound: Tensor
    max_grid_cells: int = 2**16
    ray_count: int = 128

    def compute_hypervolume(self, signed_outcomes: Tensor, weights: Tensor) -> Tensor:
        """Return the hypervolume (N,) of each design's MVaR set, given outcomes (N, S, m)."""
        offsets, objective_count = self._to_offsets(signed_outcomes), signed_outcomes.shape[-1]
        cell_count = count_tail_scenarios(weights, self.risk_level) ** objective_count
        block_size = get_execution_profile(offsets).block_size
        if cell_count > self.max_grid_cells:
            rays, ray_volume = sample_rays(self.ray_count, self.upper_bound - self.reference_point)
            blocks = torch.split(offsets, max(1, block_size // (len(rays) * len(weights))))
            lengths = [self._compute_length_quantiles(block, weights, rays) for block in blocks]
            return ray_volume * torch.cat(lengths).pow(objective_count).sum(-1)
        blocks = torch.split(offsets, max(1, 2 * block_size // cell_count))
        return torch.cat([_sum_cell_volumes(*self._build_grid(block, weights)) for block in blocks])

    def compute_points(self, signed_outcomes: Tensor, weights: Tensor) -> Tensor:
        """Return the sorted MVaR set (K, m) of one design, given its outcomes (S, m)."""
        offsets, objective_count = self._to_offsets(signed_outcomes[None]), len(self.upper_bound)
        if count_tail_scenarios(weights, self.risk_level) ** objective_count > self.max_grid_cells:
            rays, _ = sample_rays(self.ray_count, self.upper_bound - self.reference_point)
            points = self._compute_length_quantiles(offsets, weights, rays).T * rays
        else:
            coordinates, attained = self._build_grid(offsets, weights)
            points = coordinates[0].gather(0, attained[0].nonzero())
        points = points[(points > 0).all(-1)]
        points = points[is_nondominated(points)]
        return self.reference_point + points[group_duplicate_rows(points)[0]]

    def _to_offsets(self, signed_outcomes: Tensor) -> Tensor:
        return (signed_outcomes - self.reference_point).nan_to_num().clamp(min=0)

    def _build_grid(self, offsets: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Return grid coordinates (N, T, m) and a mask (N, T, ..., T) of the attained grid points.

        The coordinates are each objective's T lowest values, in descending order.
        """
        design_count, _, objective_count = offsets.shape
        size, device = count_tail_scenarios(weights, self.risk_level), offsets.device
        coordinates, tail_indices = offsets.topk(size, dim=1, largest=False)
        ranks = torch.arange(size - 1, -1, -1, device=device)[:, None].expand_as(tail_indices)
        cells = torch.zeros_like(offsets, dtype=torch.long).scatter_(1, tail_indices, ranks)
        strides = size ** torch.arange(objective_count - 1, -1, -1, device=device)
        # Cumulative sums of a histogram along each axis give the joint survival function.
        survival = offsets.new_zeros(design_count, size**objective_count)
        survival.scatter_add_(1, (cells * strides).sum(-1), weights.expand(design_count, -1))
        survival = survival.view(design_count, *[size] * objective_count)
        for axis in range(1, objective_count + 1):
            survival.cumsum_(axis)
        return coordinates.flip(1), survival >= self.risk_level - PROBABILITY_TOLERANCE

    def _compute_length_quantiles(self, offsets: Tensor, weights: Tensor, rays: Tensor) -> Tensor:
        """Return the univariate VaR (N, K) of each design's length along each ray."""
        tail_size = count_tail_scenarios(weights, self.risk_level)
        lengths, indices = compute_ray_lengths(offsets, rays).mT.topk(tail_size, largest=False)
        cumulative_weights = weights[indices].cumsum(-1)[..., :-1]
        within_tail = cumulative_weights <= 1 - self.risk_level + PROBABILITY_TOLERANCE
        return lengths.gather(-1, within_tail.sum(-1, keepdim=True))[..., 0]


def _sum_cell_volumes(coordinates: Tensor, attained: Tensor) -> Tensor:
    """Return the total volume (N,) of the grid cells whose upper corner is attained."""
    side_lengths = -coordinates.diff(dim=1, append=torch.zeros_like(coordinates[:, :1]))
    volume = attained.to(coordinates)
    for axis_lengths in side_lengths.unbind(-1):
        volume = axis_lengths[:, None] @ volume.view(*axis_lengths.shape, -1)
    return volume.flatten()
