"""The product kernel k(x, x') k(u, u') over designs x and conditions u."""

from dataclasses import dataclass
from enum import Enum, auto

import torch
from torch import Tensor

from steelyard_engine.numerics.kernels import (
    compute_matern32_kernel,
    compute_matern52_kernel,
    compute_rbf_kernel,
    compute_squared_distances,
)
from steelyard_engine.surrogate.feature_map import ChebyshevFeatureMap
from steelyard_engine.surrogate.features import Features


class KernelFamily(Enum):
    """A stationary kernel with unit variance and lengthscale."""

    RBF = auto()
    MATERN52 = auto()
    MATERN32 = auto()

    def compute_correlation(self, first: Tensor, second: Tensor) -> Tensor:
        """Return the correlations (..., a, b) of embeddings (..., a, e) and (..., b, e)."""
        if not first.shape[-1]:
            return first.new_ones(*first.shape[:-1], second.shape[-2])
        if first.ndim == second.ndim == 2 and not (first.requires_grad or second.requires_grad):
            return self._evaluate_in_place(compute_squared_distances(first, second))[0]
        if self is KernelFamily.RBF:
            return compute_rbf_kernel(first, second)
        if self is KernelFamily.MATERN32:
            return compute_matern32_kernel(first, second)
        return compute_matern52_kernel(first, second)

    def compute_gram_with_decay_rate(self, embeddings: Tensor) -> tuple[Tensor, Tensor | float]:
        """Return the correlations (n, n), and d(-2 log correlation) / d(squared distance)."""
        squared_distance = compute_squared_distances(embeddings, embeddings).fill_diagonal_(0)
        return self._evaluate_in_place(squared_distance, with_decay_rate=True)

    def _evaluate_in_place(
        self, squared_distance: Tensor, with_decay_rate: bool = False
    ) -> tuple[Tensor, Tensor | float]:
        """Evaluate the kernel without GPyTorch's overhead, which dominates on small matrices."""
        # The clamps avoid subnormal results, on which arithmetic is slow.
        if self is KernelFamily.RBF:
            return squared_distance.clamp_(max=200).mul_(-0.5).exp_(), 1.0
        if self is KernelFamily.MATERN32:
            distance = squared_distance.mul_(3).sqrt_().clamp_(max=100)
            linear = distance + 1
            return distance.neg_().exp_().mul_(linear), 3 / linear
        distance = squared_distance.mul_(5).sqrt_().clamp_(max=100)
        linear = distance + 1
        polynomial = torch.addcmul(linear, distance, distance, value=1 / 3)
        decay_rate = linear.div_(polynomial).mul_(5 / 3) if with_decay_rate else 0.0
        return distance.neg_().exp_().mul_(polynomial), decay_rate


@dataclass(frozen=True)
class ProductKernel:
    """A correlation of embedded features. `nugget` is the ratio of noise to signal variance."""

    family: KernelFamily
    design_map: ChebyshevFeatureMap
    condition_map: ChebyshevFeatureMap
    nugget: float

    def embed_features(self, features: Features) -> Features:
        """Return the embeddings that the other methods take."""
        return Features(
            self.design_map.embed_features(features.designs),
            self.condition_map.embed_features(features.conditions),
        )

    def compute_factors(self, first: Features, second: Features) -> Features:
        """Return the correlations between the designs, and those between the conditions."""
        return Features(*map(self.family.compute_correlation, first, second))

    def compute_correlation(self, first: Features, second: Features) -> Tensor:
        """Return the correlations (..., a, b) between two sets of paired embeddings."""
        if not first.conditions.shape[-1]:
            return self.family.compute_correlation(first.designs, second.designs)
        design_factor, condition_factor = self.compute_factors(first, second)
        return design_factor * condition_factor
