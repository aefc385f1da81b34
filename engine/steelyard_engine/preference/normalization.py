"""Robust min-max normalization of features.

After it, larger is better in every monotonic objective, and all but outliers lie in [0, 1].
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from steelyard_engine.objectives import Objective, get_directions
from steelyard_engine.preference.config import NormalizationConfig


@dataclass(frozen=True)
class FeatureNormalizer:
    """Maps features in the user's units to points. Each tensor has shape (k,).

    `span` is negative for a minimized objective. `relevance`, in (0, 1], is low for a nearly
    constant feature. `tolerance` is the resolution in normalized units.
    """

    origin: Tensor
    span: Tensor
    relevance: Tensor
    tolerance: Tensor
    config: NormalizationConfig

    @classmethod
    def from_features(
        cls,
        pareto_front: Tensor,
        features: Tensor,
        objectives: Sequence[Objective],
        config: NormalizationConfig,
    ) -> Self:
        """Fit the range of `pareto_front` (p, k), or of `features` (n, k) where it is constant."""
        bounds = [
            _compute_robust_bounds(front_column, column, config.fence_distance)
            for front_column, column in zip(pareto_front.T, features.T, strict=True)
        ]
        low, high = torch.stack(bounds).T
        ranges, magnitude = high - low, torch.maximum(low.abs(), high.abs())
        span = torch.where(ranges > 0, ranges, torch.where(magnitude > 0, magnitude, 1.0))

        stated_resolution = features.new_tensor([objective.resolution for objective in objectives])
        default_resolution = config.default_relative_resolution * magnitude
        resolution = torch.where(stated_resolution > 0, stated_resolution, default_resolution)
        relative_range = (ranges / (config.full_relevance_range * resolution)).nan_to_num(0.0)
        relevance = relative_range.clamp(1e-50, 1) ** 4
        relevance = (relevance / relevance.max()).clamp(min=config.min_relevance)

        is_minimized = get_directions(objectives, features) < 0
        return cls(
            origin=torch.where(is_minimized, high, low),
            span=torch.where(is_minimized, -span, span),
            relevance=_round_to_grid(relevance, config.grid_spacing),
            # The margin keeps values that are exactly one resolution apart distinguishable.
            tolerance=(stated_resolution / span * (1 - 1e-6)).clamp(min=config.min_tolerance),
            config=config,
        )

    def normalize(self, features: Tensor) -> Tensor:
        """Return the points (..., k) of features (..., k), rounded to the grid."""
        return _round_to_grid(self.normalize_differentiably(features), self.config.grid_spacing)

    def normalize_differentiably(self, features: Tensor) -> Tensor:
        """Return the points (..., k) without the rounding, whose gradient is zero."""
        linear = (features.to(self.origin) - self.origin) / self.span
        clamped, tail_scale = linear.clamp(0, 1), self.config.tail_scale
        return clamped + tail_scale * ((linear - clamped) / tail_scale).asinh().asinh()

    def denormalize(self, points: Tensor) -> Tensor:
        """Return the features (..., k) of points. It inverts `normalize` inside the unit box."""
        return self.origin + self.span * points

    def are_indistinguishable(self, points_a: Tensor, points_b: Tensor) -> Tensor:
        """Return a mask (a, b) of the pairs that are within `tolerance` in every feature."""
        return torch.cdist(points_a / self.tolerance, points_b / self.tolerance, p=torch.inf) < 1


def _round_to_grid(values: Tensor, spacing: float) -> Tensor:
    return (values / spacing).round() * spacing


def _compute_robust_bounds(column: Tensor, fallback: Tensor, fence_distance: float) -> Tensor:
    """Return the minimum and maximum (2,) of `column`, clamped to Tukey's fences.

    Quartiles are taken over distinct values, so that a mostly zero column has a nonzero range.
    """
    values: Tensor = torch.unique(column)
    if len(values) == 1:
        values = torch.unique(fallback)
    quartile_index = (len(values) + 2) // 4
    lower_quartile, upper_quartile = values[quartile_index], values[-1 - quartile_index]
    bounds = values[[0, -1]]
    if upper_quartile <= lower_quartile:
        return bounds
    margin = fence_distance * (upper_quartile - lower_quartile)
    return bounds.clamp(lower_quartile - margin, upper_quartile + margin)
