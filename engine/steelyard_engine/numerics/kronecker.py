"""Samples of a normal distribution whose covariance is a Kronecker product."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import hardshrink

from steelyard_engine.numerics.padding import split_range

# Smaller entries of a correlation's factor would give subnormal products, which are slow.
_MIN_FACTOR_ENTRY = 1e-12
_BAND_ROW_COUNT = 512


@dataclass(frozen=True)
class KroneckerFactor:
    """The Cholesky factors (S, S) and (N, N) of two correlation matrices, in float32.

    Its rounding error, about 1e-6, is below that of the jitter that the factorization needs.
    """

    row_factor: Tensor
    column_factor: Tensor

    @classmethod
    def from_choleskys(cls, row_factor: Tensor, column_factor: Tensor) -> Self:
        """Return the product of two lower triangular factors."""
        return cls(
            *(hardshrink(part.float(), _MIN_FACTOR_ENTRY) for part in (row_factor, column_factor))
        )

    def correlate_normals(self, normals: Tensor) -> Tensor:
        """Return `row_factor` @ `normals` (K, S, N) @ `column_factor`ᵀ, in their dtype."""
        rows = (self.row_factor @ normals.float()).flatten(0, 1)
        # Bands of the triangular factor skip its zeros, which nearly halves the work.
        bands = [
            rows[:, : band.stop] @ self.column_factor[band, : band.stop].T
            for band in split_range(len(self.column_factor), _BAND_ROW_COUNT)
        ]
        return torch.cat(bands, 1).view_as(normals).to(normals)
