"""Expected hypervolume improvement (EHVI) of independent normal outcomes over Pareto fronts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from steelyard_engine.designs import is_feasible
from steelyard_engine.numerics.devices import get_execution_profile
from steelyard_engine.numerics.normal import compute_expected_improvement
from steelyard_engine.numerics.padding import PackedRows, split_padded_batch, split_range
from steelyard_engine.numerics.sampling import draw_normal_samples
from steelyard_engine.objectives import Goal, Objective, to_signed_outcomes
from steelyard_engine.pareto.bitsets import is_weakly_dominated
from steelyard_engine.pareto.box_decomposition import (
    decompose_nondominated_regions,
    rank_padded_fronts,
)
from steelyard_engine.pareto.dominance import compute_front_mask, is_nondominated
from steelyard_engine.pareto.rays import compute_ray_lengths, sample_rays


@dataclass(frozen=True)
class EHVIConfig:
    """EHVI is estimated beyond `max_exact_objective_count`, since P points give P^(m/2) boxes.

    It is zero for outcomes that remain dominated when improved by `max_z_score` std. `dtype` is
    that of the integration over boxes.
    """

    max_exact_objective_count: int = 4
    ray_count: int = 64
    sample_count: int = 8
    max_z_score: float = 35.0
    dtype: torch.dtype = torch.float64


# A grid has so many cells that only its larger values matter, and those to a few digits.
GRID_EHVI_CONFIG = EHVIConfig(max_z_score=5.0, dtype=torch.float32)


@dataclass(frozen=True)
class ConditionalRegions:
    """For each scenario, the region above `reference_point` (m,) that its front does not dominate.

    `pareto_fronts` (S, P, m) are followed by NaN rows. Both are signed outcomes, and
    `compute_ehvi` takes outcomes in the user's signs.
    """

    objectives: Sequence[Objective]
    reference_point: Tensor
    pareto_fronts: Tensor
    config: EHVIConfig = GRID_EHVI_CONFIG

    @classmethod
    def from_points(
        cls, objectives: Sequence[Objective], reference_point: Tensor, signed_outcomes: Tensor
    ) -> Self:
        """Return the regions of `signed_outcomes` (N, S, m). NaN rows are ignored."""
        is_counted = (signed_outcomes > reference_point).all(-1)
        fronts = PackedRows.from_mask(compute_front_mask(signed_outcomes, is_counted).T)
        return cls(objectives, reference_point, fronts.pack_rows(signed_outcomes.transpose(0, 1)))

    def compute_ehvi(self, mean: Tensor, std: Tensor) -> Tensor:
        """Return the EHVI (N, S) of normal outcomes with `mean` and `std` (N, S, m); 0 for NaN."""
        mean, std = mean.transpose(0, 1), std.transpose(0, 1)
        optimistic = to_signed_outcomes(mean, self.objectives).add_(
            std, alpha=self.config.max_z_score
        )
        cells = PackedRows.from_mask(
            is_feasible(optimistic) & ~is_weakly_dominated(optimistic, self.pareto_fronts)
        )
        mean, std = cells.pack_rows(mean, 0), cells.pack_rows(std, 0)
        is_exact = len(self.objectives) <= self.config.max_exact_objective_count
        integrate = self._integrate_over_boxes if is_exact else self._estimate_along_rays
        front_sizes = is_feasible(self.pareto_fronts).sum(1).tolist()
        values, block_size = torch.zeros_like(mean[..., 0]), get_execution_profile(mean).block_size
        # The decomposition compares all pairs of a front's points.
        row_counts = list(map(max, cells.counts, front_sizes))
        for batch, _, size in split_padded_batch(row_counts, front_sizes, block_size):
            if row_count := max(cells.counts[batch]):
                rows = (batch, slice(row_count))
                values[rows] = integrate(mean[rows], std[rows], self.pareto_fronts[batch, :size])
        return cells.unpack_values(values.clamp_(min=0), values.new_zeros(cells.mask.shape)).T

    def _integrate_over_boxes(self, mean: Tensor, std: Tensor, fronts: Tensor) -> Tensor:
        """Sum, over the boxes, the product of the expected dominated length of each side."""
        ranks, thresholds = rank_padded_fronts(fronts, self.reference_point)
        scenario_count, level_count, _ = thresholds.shape
        # A last level stands for infinity, where the expected improvement is zero.
        offsets = (level_count + 1) * torch.arange(scenario_count, device=mean.device)
        lower_indices, upper_indices = (
            (corners + offsets[:, None, None]).permute(2, 0, 1).flatten(1)
            for corners in decompose_nondominated_regions(ranks)
        )
        # In units of the fronts' extent, products stay within the range of float32.
        scales = (thresholds[:, -1:] - thresholds[:, :1]).maximum(std.amax(1, keepdim=True))
        scales = scales.where(scales > 0, 1)
        row_count = 2 * get_execution_profile(mean).block_size // lower_indices.shape[1]
        volumes = []
        for rows in split_range(mean.shape[1], max(16, row_count)):
            tables = (
                self._tabulate_improvements(mean[:, rows], std[:, rows], thresholds, scales, index)
                for index in range(len(self.objectives))
            )
            side_lengths = (
                table.index_select(0, lower).sub_(table.index_select(0, upper))
                for table, lower, upper in zip(tables, lower_indices, upper_indices, strict=True)
            )
            products = reduce(Tensor.mul_, side_lengths)
            volumes.append(products.unflatten(0, (scenario_count, -1)).sum(1))
        return torch.cat(volumes, 1) * scales.prod(-1)

    def _tabulate_improvements(
        self, mean: Tensor, std: Tensor, thresholds: Tensor, scales: Tensor, index: int
    ) -> Tensor:
        """Return objective `index`'s expected improvement (S × (L + 1), N) on its L thresholds."""
        objective, scale = self.objectives[index], scales[..., index, None]
        mean, levels = mean[:, None, :, index], thresholds[..., index, None]
        std = (std[:, None, :, index] / scale).to(self.config.dtype)

        def compute_improvement(values: Tensor, levels: Tensor) -> Tensor:
            # Centering on the best threshold keeps the digits that float32 would lose.
            values, levels = (
                ((part - levels[:, -1:]) / scale).to(std) for part in (values, levels)
            )
            return compute_expected_improvement(values, std, levels)

        if objective.goal is Goal.TARGET:
            # The improvement is a hat function about the target: a sum of three ramps.
            half_widths, deviation = (-levels).clamp(min=0), mean - objective.target
            left, center, right = (
                compute_improvement(-deviation.abs(), side * half_widths) for side in (-1, 0, 1)
            )
            table = left - 2 * center + right
        else:
            table = compute_improvement(objective.direction * mean, levels)
        return pad(table, (0, 0, 0, 1)).flatten(0, 1)

    def _estimate_along_rays(self, mean: Tensor, std: Tensor, fronts: Tensor) -> Tensor:
        """Estimate EHVI by hypervolume scalarizations of fixed quasi-random outcome samples."""
        sample_count, objective_count = self.config.sample_count, len(self.objectives)
        # Without a front, the region is a single box.
        single_box_values = self._integrate_over_boxes(mean, std, fronts[:, :0])
        if not fronts.shape[1]:
            return single_box_values
        fronts = (fronts - self.reference_point).nan_to_num(0)
        scales = fronts.amax(1, keepdim=True)
        rays, volume_per_ray = sample_rays(self.config.ray_count, torch.ones_like(scales[0, 0]))
        front_lengths = compute_ray_lengths(fronts / scales, rays).amax(1)
        normals = draw_normal_samples(objective_count, sample_count, seed=0).to(mean)
        row_count = get_execution_profile(mean).block_size // (front_lengths.numel() * sample_count)
        values = torch.zeros_like(single_box_values)
        for rows in split_range(mean.shape[1], row_count):
            samples = mean[:, rows] + std[:, rows] * normals[:, None, None]
            offsets = to_signed_outcomes(samples, self.objectives) - self.reference_point
            lengths = compute_ray_lengths(offsets / scales, rays)
            sample, scenario, row, ray = (lengths > front_lengths[:, None]).nonzero().T
            added = lengths[sample, scenario, row, ray] ** objective_count
            added -= front_lengths[scenario, ray] ** objective_count
            values.index_put_((scenario, rows.start + row), added, accumulate=True)
        volumes = scales.prod(-1)
        return single_box_values.where(
            volumes == 0, values * volumes * volume_per_ray / sample_count
        )


@dataclass(frozen=True)
class NondominatedRegion:
    """`ConditionalRegions` for one `pareto_front` (P, m), and by default in full precision."""

    objectives: Sequence[Objective]
    reference_point: Tensor
    pareto_front: Tensor
    config: EHVIConfig = field(default_factory=EHVIConfig)

    @classmethod
    def from_points(
        cls, objectives: Sequence[Objective], reference_point: Tensor, signed_outcomes: Tensor
    ) -> Self:
        """Return the region that no row of `signed_outcomes` dominates. NaN rows are ignored."""
        points = signed_outcomes[(signed_outcomes > reference_point).all(-1)]
        return cls(objectives, reference_point, points[is_nondominated(points)])

    def compute_ehvi(self, mean: Tensor, std: Tensor) -> Tensor:
        """Return the EHVI (N,) of normal outcomes with `mean` and `std` (N, m)."""
        regions = ConditionalRegions(
            self.objectives, self.reference_point, self.pareto_front[None], self.config
        )
        return regions.compute_ehvi(mean[:, None], std[:, None])[:, 0]
