"""Utility samples on a scale that makes different people comparable."""

from collections.abc import Sequence
from enum import Enum, auto

import torch
from torch import Tensor

from steelyard_engine.preference import UtilityDistribution, UtilityPosterior, UtilitySamples

# Smaller utility differences are rounding errors.
MIN_UTILITY_RANGE = 1e-6


class GroupAggregation(Enum):
    """A social welfare function: utilitarian (`MEAN`) or egalitarian (`WORST_OFF`)."""

    MEAN = auto()
    WORST_OFF = auto()

    def aggregate_utilities(self, normalized_utilities: Sequence[Tensor]) -> Tensor:
        """Return the welfare (n, ...) of each person's utilities (n, ...) on a common scale."""
        stacked = torch.stack(list(normalized_utilities))
        return stacked.mean(0) if self is GroupAggregation.MEAN else stacked.amin(0)


def sample_centered_utilities(
    posterior: UtilityPosterior,
    distribution: UtilityDistribution,
    sample_count: int,
    generator: torch.Generator,
) -> UtilitySamples:
    """Return joint samples of `distribution`, each minus its median over the reference points."""
    joint = distribution.concatenate(posterior.predict_joint(posterior.candidates.reference_points))
    utilities = UtilitySamples(joint.mean, joint.sample(sample_count, generator))
    return center_on_median(utilities, len(distribution.mean))


def center_on_median(utilities: UtilitySamples, design_count: int) -> UtilitySamples:
    """Return the first `design_count` utilities minus the median of the remaining ones."""
    mean, samples = (
        values[:design_count] - values[design_count:].median(0).values for values in utilities
    )
    return UtilitySamples(mean, samples)


def normalize_utilities(centered_utilities: Tensor) -> Tensor:
    """Rescale median-centered utilities (n, ...) so that the best design has 1 and the median 0.

    Where the median equals the best, the worst design has 0 instead.
    """
    best = centered_utilities.amax(0)
    scale = torch.where(best > MIN_UTILITY_RANGE, best, best - centered_utilities.amin(0))
    return 1 - (best - centered_utilities) / scale.clamp(min=MIN_UTILITY_RANGE)
