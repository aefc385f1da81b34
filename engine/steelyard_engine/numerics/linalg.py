"""Cholesky factorization and triangular solves."""

import warnings

import torch
from linear_operator.utils.cholesky import psd_safe_cholesky
from linear_operator.utils.errors import NanError, NotPSDError
from linear_operator.utils.warnings import NumericalWarning
from torch import Tensor

# Blocked computations limit intermediate tensors to this many elements, to fit in the CPU cache.
CACHE_BLOCK_SIZE = 2**17

_MIN_RETRY_JITTER = 1e-12
_MAX_RETRIES = 16


def compute_cholesky(matrix: Tensor, jitter: float = 0.0) -> Tensor:
    """Return the lower Cholesky factor of `matrix` (..., n, n) + `jitter` × I.

    While rounding errors make the factorization fail, the jitter grows tenfold.
    """
    padded = matrix.clone()
    padded.diagonal(dim1=-2, dim2=-1).add_(jitter)
    factor: Tensor
    factor, failures = torch.linalg.cholesky_ex(padded)
    if not failures.any():
        return factor
    retry_jitter = max(10 * jitter, _MIN_RETRY_JITTER)
    try:
        # Retries are routine for the covariance of nearby points, so they need no warning.
        with warnings.catch_warnings(action="ignore", category=NumericalWarning):
            factor = psd_safe_cholesky(padded, jitter=retry_jitter, max_tries=_MAX_RETRIES)
    except (NanError, NotPSDError) as error:
        raise ValueError(f"matrix is not positive definite: {error}") from error
    return factor


def solve_lower_triangular(factor: Tensor, right_hand_side: Tensor) -> Tensor:
    """Return X (n, k) such that `factor` (n, n) @ X = `right_hand_side` (n, k)."""
    solution: Tensor = torch.linalg.solve_triangular(factor, right_hand_side, upper=False)
    return solution
