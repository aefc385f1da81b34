"""A learned embedding of each feature, in which the kernel measures distance.

A linear embedding is an ordinary ARD lengthscale. A low amplitude with large high-order terms gives
a feature a strongly nonlinear, nearly additive effect, which is typical of simulators.
"""

from dataclasses import dataclass, fields
from functools import cached_property

import torch
from torch import Tensor

# Keeps the gradient of a square root finite at the bounds of a feature.
_SQRT_OFFSET = 1e-20


@dataclass(frozen=True)
class ChebyshevFeatureMap:
    """Maps a feature to `amplitude` × `decay`^(j - 1) × T_j(t) for j = 1, ..., `degree`.

    T_j is the Chebyshev polynomial, and t = tanh(atanh(s) + `skew`), where s is the feature scaled
    from [`low`, `high`] to [-1, 1]. Positive skew increases the resolution near `low`. Outside the
    range the embedding is extrapolated linearly. Each tensor has one entry per feature.
    """

    degree: int
    low: Tensor
    high: Tensor
    amplitude: Tensor
    decay: Tensor
    skew: Tensor

    def embed_features(self, features: Tensor) -> Tensor:
        """Return the embeddings (..., k × degree) of `features` (..., k)."""
        if not features.shape[-1]:
            return features
        unit_features = (features - self.low).div_(self.high - self.low)
        clamped = unit_features.clamp(0, 1)
        polynomials = self._compute_angles(clamped).cos_()
        polynomials[..., 0].add_(unit_features - clamped, alpha=2)
        return polynomials.mul_(self._coefficients).flatten(-2)

    def embed_with_derivatives(self, unit_features: Tensor) -> Tensor:
        """Return the derivatives (3, n, k, degree) of the embeddings of features scaled to [0, 1].

        They are in each feature's log amplitude, logit of the decay, and skew. The first equals
        the embeddings themselves.
        """
        angles, orders = self._compute_angles(unit_features), self._orders
        embeddings, sines = angles.cos().mul_(self._coefficients), angles.sin()
        decay_derivatives = embeddings * torch.outer(1 - self.decay, orders - 1)
        skew_derivatives = (sines * sines[..., :1]).mul_(self._coefficients * orders)
        return torch.stack([embeddings, decay_derivatives, skew_derivatives])

    def __getitem__(self, columns: slice) -> "ChebyshevFeatureMap":
        tensors = (getattr(self, field.name)[columns] for field in fields(self)[1:])
        return ChebyshevFeatureMap(self.degree, *tensors)

    def _compute_angles(self, unit_features: Tensor) -> Tensor:
        """Return jθ (..., k, degree), where cos θ = t, so that T_j(t) = cos jθ."""
        lower, upper = unit_features + _SQRT_OFFSET, 1 - unit_features + _SQRT_OFFSET
        half_angles = torch.atan2(upper.sqrt(), lower.sqrt() * self.skew.exp())
        return (2 * half_angles)[..., None] * self._orders

    @cached_property
    def _orders(self) -> Tensor:
        return torch.arange(1, self.degree + 1, dtype=self.low.dtype, device=self.low.device)

    @cached_property
    def _coefficients(self) -> Tensor:
        return self.amplitude[:, None] * self.decay[:, None] ** (self._orders - 1)
