"""The training data of one output, and the values at which that output saturates."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from steelyard_engine.numerics.duplicates import group_duplicate_rows
from steelyard_engine.surrogate.features import Features

Bounds = tuple[float, float]
UNBOUNDED: Bounds = (-math.inf, math.inf)


@dataclass(frozen=True)
class SaturationConfig:
    """An output saturates at an extreme value that several different runs share.

    `min_bound_count` runs suffice at zero and at a declared bound. Any other value needs
    `min_plateau_count` runs and `min_plateau_fraction` of all, while `min_distinct_fraction` of the
    remaining values are distinct: ties are common in an output that is rounded or discrete.
    """

    min_bound_count: int = 2
    min_plateau_count: int = 4
    min_plateau_fraction: float = 0.2
    min_distinct_fraction: float = 0.9


DEFAULT_SATURATION_CONFIG = SaturationConfig()


@dataclass(frozen=True)
class OutputData:
    """Finite `targets` (n,) at paired `features`. A target at a `saturation` level is censored."""

    features: Features
    targets: Tensor
    saturation: Bounds = UNBOUNDED

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: Tensor | slice) -> "OutputData":
        return OutputData(self.features.select_rows(index), self.targets[index], self.saturation)

    @property
    def points(self) -> Tensor:
        """The features of the designs and conditions, concatenated to (n, k)."""
        return torch.cat(self.features, -1)

    @property
    def censored_sides(self) -> Tensor:
        """For each run (n,), -1 at the lower saturation level, +1 at the upper one, or else 0."""
        low, high = self.saturation
        return (self.targets >= high).to(self.targets) - (self.targets <= low).to(self.targets)

    def starts_with(self, prefix: "OutputData") -> bool:
        """Return whether `prefix` equals the first runs of this data."""
        head = self[: len(prefix)]
        return (
            head.saturation == prefix.saturation
            and head.targets.device == prefix.targets.device
            and torch.equal(head.targets, prefix.targets)
            and all(map(torch.equal, head.features, prefix.features))
        )

    def infer_saturation(
        self, declared_bounds: Bounds, config: SaturationConfig = DEFAULT_SATURATION_CONFIG
    ) -> "OutputData":
        """Return the data with the saturation levels that its ties show."""
        low, high = map(float, self.targets.aminmax())
        if not self._saturates_at(low, declared_bounds[0], config):
            low = -math.inf
        if not self._saturates_at(high, declared_bounds[1], config):
            high = math.inf
        # The latent function needs a run between the levels to have a scale.
        if not ((self.targets > low) & (self.targets < high)).any():
            low, high = (0.0, math.inf) if low == 0 < high else UNBOUNDED
        return replace(self, saturation=(low, high))

    def _saturates_at(self, level: float, declared_bound: float, config: SaturationConfig) -> bool:
        is_tied = self.targets == level
        if not config.min_bound_count <= int(is_tied.sum()) < len(self):
            return False
        points, others = self.points, self.targets[~is_tied]
        tied_count = len(group_duplicate_rows(points[is_tied])[0])
        if level in (0, declared_bound):
            return tied_count >= config.min_bound_count and not _lie_on_faces(points, is_tied)
        # Runs that share the value of a feature may tie because the other features have no effect.
        is_shared = (points[is_tied] == points[is_tied][0]).all(0) & (points != points[0]).any(0)
        return (
            tied_count >= max(config.min_plateau_count, config.min_plateau_fraction * len(self))
            and len(others) >= config.min_plateau_count
            and len(others.unique()) >= config.min_distinct_fraction * len(others)
            and not is_shared.any()
        )


def _lie_on_faces(points: Tensor, is_tied: Tensor) -> bool:
    """Return whether all tied `points` (n, k) lie on faces of the unit cube without other runs.

    A product, such as a cost per meter, reaches zero on a face without saturating.
    """
    is_range = ((points > 0) & (points < 1)).any(0)
    on_face = torch.cat([(points == 0) & is_range, (points == 1) & is_range], 1)
    return bool((on_face[is_tied] & ~on_face[~is_tied].any(0)).any(1).all())
