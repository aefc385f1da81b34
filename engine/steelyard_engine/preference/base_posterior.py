"""The parts of `UtilityPosterior` that do not depend on the prior."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, Self, TypeVar

import torch
from torch import Tensor

from steelyard_engine.numerics.duplicates import remove_duplicate_rows
from steelyard_engine.preference.candidates import Candidates
from steelyard_engine.preference.comparisons import Comparisons
from steelyard_engine.preference.protocol import UtilityDistribution

Distribution = TypeVar("Distribution", bound=UtilityDistribution)

# Bounds the memory of a prediction, in points.
_PREDICTION_BLOCK_SIZE = 4096


@dataclass(frozen=True)
class BasePosterior(ABC, Generic[Distribution]):
    """A posterior that is defined by `predict_joint`. `UtilityPosterior` documents the methods."""

    candidates: Candidates
    comparisons: Comparisons

    @abstractmethod
    def predict_joint(self, points: Tensor) -> Distribution: ...

    def predict_mean(self, features: Tensor) -> Tensor:
        blocks = torch.split(self.candidates.normalizer.normalize(features), _PREDICTION_BLOCK_SIZE)
        return torch.cat([self.predict_joint(block).mean for block in blocks])

    def with_candidates(self, candidates: Candidates) -> Self:
        old, new = self.candidates.normalizer, candidates.normalizer
        if not (torch.equal(old.origin, new.origin) and torch.equal(old.span, new.span)):
            raise ValueError(
                "candidates has a different normalization than the posterior: "
                "gather both with the same normalization_features."
            )
        return replace(self, candidates=candidates)

    @cached_property
    def shortlist(self) -> tuple[Tensor, Distribution]:
        points, core_indices = self.candidates.points, self.candidates.core_indices
        core = self._predict_core()
        if len(core_indices) == len(points):
            return core_indices, core
        winner_count = self.candidates.config.candidates.recent_winner_count
        winners = self.predict_joint(
            remove_duplicate_rows(self.comparisons.winners[-winner_count:])
        )
        neighbor_indices = self.candidates.find_incumbent_neighbors(
            torch.cat([core.points, winners.points]), torch.cat([core.mean, winners.mean])
        )
        neighbor_indices = neighbor_indices[~torch.isin(neighbor_indices, core_indices)]
        neighbors = self.predict_joint(points[neighbor_indices])
        return torch.cat([core_indices, neighbor_indices]), core.concatenate(neighbors)

    def _predict_core(self) -> Distribution:
        return self.predict_joint(self.candidates.points[self.candidates.core_indices])
