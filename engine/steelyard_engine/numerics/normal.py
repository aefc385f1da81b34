"""Closed-form integrals of the normal distribution."""

import math

import torch
from torch import Tensor


def compute_normal_cdf(z: Tensor) -> Tensor:
    """Return the standard normal distribution function Φ(z)."""
    # `torch.special.ndtr` loses the lower tail: it returns zero at z = -10.
    return 0.5 * torch.erfc(z * -math.sqrt(0.5))


def compute_normal_pdf(z: Tensor) -> Tensor:
    """Return the standard normal density φ(z)."""
    # The clamp avoids subnormal results, on which arithmetic is slow.
    return (-0.5 * z.square().clamp(max=400)).exp() / math.sqrt(2 * math.pi)


def compute_expected_improvement(mean: Tensor, std: Tensor, threshold: Tensor | float) -> Tensor:
    """Return the expected improvement E[max(Y - threshold, 0)] of Y ~ N(mean, std²).

    It equals (mean - threshold) Φ(z) + std φ(z), where z = (mean - threshold) / std. All shapes
    broadcast, and `std` may be zero.
    """
    # This is the inner loop of EHVI, so Φ and φ share the argument -z / √2 and work in place.
    difference = mean - threshold
    # The clamps avoid subnormal results, also in a product of three such values in float32.
    limit, min_std = (25, 1e-300) if difference.dtype == torch.float64 else (4.5, 1e-30)
    argument = (difference / (-math.sqrt(2) * std).clamp(max=-min_std)).clamp_(-limit, limit)
    cdf_term = argument.erfc().mul_(difference)
    pdf_term = argument.square().neg_().exp_()
    return cdf_term.addcmul_(pdf_term, std, value=math.sqrt(2 / math.pi)).mul_(0.5)


def compute_expected_maximum(mean_a: Tensor, mean_b: Tensor, difference_std: Tensor) -> Tensor:
    """Return E[max(A, B)] for jointly normal A and B: qEUBO for q = 2 (Huber et al., eq. 2).

    `difference_std` is the standard deviation of A - B. All shapes broadcast.
    """
    return mean_b + compute_expected_improvement(mean_a, difference_std, mean_b)
