"""GPyTorch's stationary kernels, as functions with unit variance and unit lengthscale.

Callers divide the inputs by their lengthscales. Inputs have shapes (..., a, d) and (..., b, d),
and results have shape (..., a, b). The kernels are evaluated through `forward`, because the lazy
evaluation of `__call__` takes up to six times as long on small matrices.
"""

import math
from functools import cache
from typing import Any

import torch
from gpytorch.kernels import Kernel, MaternKernel, RBFKernel
from torch import Tensor

_MIN_CORRELATION = math.exp(-100)


def compute_matern32_kernel(x1: Tensor, x2: Tensor) -> Tensor:
    """Return the Matérn 3/2 kernel matrix."""
    return _evaluate_kernel(MaternKernel, x1, x2, nu=1.5)


def compute_matern52_kernel(x1: Tensor, x2: Tensor) -> Tensor:
    """Return the Matérn 5/2 kernel matrix."""
    return _evaluate_kernel(MaternKernel, x1, x2)


def compute_rbf_kernel(x1: Tensor, x2: Tensor) -> Tensor:
    """Return the squared exponential kernel matrix."""
    # The clamp avoids subnormal results, on which arithmetic is slow.
    return _evaluate_kernel(RBFKernel, x1, x2).clamp(min=_MIN_CORRELATION)


def compute_squared_distances(x1: Tensor, x2: Tensor) -> Tensor:
    """Return the squared Euclidean distances (a, b) between the rows of two matrices."""
    norms = x1.square().sum(-1)[:, None] + x2.square().sum(-1)
    return norms.addmm_(x1, x2.T, alpha=-2).clamp_(min=0)


def _evaluate_kernel(kernel_class: Any, x1: Tensor, x2: Tensor, **options: float) -> Tensor:
    kernel = _create_unit_kernel(kernel_class, x1.dtype, x1.device, **options)
    matrix: Tensor = kernel.forward(x1, x2)
    return matrix


@cache
@torch.inference_mode(False)  # The cached lengthscale must remain usable under autograd.
def _create_unit_kernel(
    kernel_class: type[Kernel], dtype: torch.dtype, device: torch.device, **options: float
) -> Kernel:
    """Return a kernel whose lengthscale is a constant, not a transformed parameter."""

    class UnitKernel(kernel_class):  # type: ignore[misc]
        has_lengthscale = False
        lengthscale = torch.ones(1, dtype=dtype, device=device)

    return UnitKernel(**options)
