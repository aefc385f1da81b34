"""The expected log likelihood of answers (Bradley-Terry, Plackett-Luce) under normal differences.

The logistic distribution is approximated by a scale mixture of three normals, whose distribution
function is within 5e-5 of it, so every expectation has a closed form. Gauss-Hermite quadrature is
inaccurate once the standard deviation of a difference is tens of times the noise.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from steelyard_engine.numerics.normal import compute_normal_cdf, compute_normal_pdf
from steelyard_engine.preference.comparisons import Comparisons

# Logits are clamped to this, which keeps single precision clear of overflow and subnormal numbers.
MAX_LOGIT = 30

_MIXTURE_WEIGHTS = (0.252201578098282, 0.585225059235736, 0.162573362665982)
_MIXTURE_VARIANCES = (0.907930837449693**-2, 0.577787276140136**-2, 0.364037729479770**-2)


class ExpectedLogLikelihood(NamedTuple):
    """One term per utility difference, and derivatives of their sum in the differences' means.

    `curvature` is minus twice the derivative in the variance, which for a single logistic term is
    minus the second derivative in the mean.
    """

    value: Tensor
    gradient: Tensor
    curvature: Tensor


Likelihood = Callable[[Tensor, Tensor], ExpectedLogLikelihood]
"""Maps the means and variances (..., n) of all utility differences to their terms."""


def compute_expected_log_sigmoid(mean: Tensor, variance: Tensor) -> ExpectedLogLikelihood:
    """Return E[log σ(d)] for d ~ N(mean, variance), elementwise, with its derivatives."""
    weights = mean.new_tensor(_MIXTURE_WEIGHTS)
    std = (variance[..., None] + mean.new_tensor(_MIXTURE_VARIANCES)).sqrt()
    z = mean[..., None] / std
    density, gradient = compute_normal_pdf(z), compute_normal_cdf(-z) @ weights
    value = mean * gradient - (std * density) @ weights
    return ExpectedLogLikelihood(value, gradient, (density / std) @ weights)


def compute_expected_sigmoid(mean: Tensor, variance: Tensor) -> Tensor:
    """Return E[σ(d)] for d ~ N(mean, variance): the predictive probability of a comparison."""
    return compute_expected_log_sigmoid(-mean, variance).gradient


def create_likelihood(comparisons: Comparisons, tie_margin: float) -> Likelihood:
    """Return the likelihood of `comparisons`, with one logistic term for each."""
    columns = comparisons.source_columns
    padding = (0, len(comparisons) - len(comparisons.sources))
    loser_indices, is_tie = (pad(columns[name], padding) for name in ("loser_index", "is_tie"))
    if not (loser_indices.any() or is_tie.any()):
        return compute_expected_log_sigmoid
    stages = tuple(
        (loser_indices == loser_index).nonzero()[:, 0]
        for loser_index in range(1, int(loser_indices.max()) + 1)
    )
    return _ChoiceLikelihood(tie_margin * is_tie.double(), stages)


@dataclass(frozen=True)
class _ChoiceLikelihood:
    """The likelihood of multinomial choices and ties, factorized into logistic terms.

    A softmax is a product over its losers: term j is σ(d_j + c_j), where the offset c_j is minus
    the sum of the preceding log terms. Each offset is replaced by its expectation. A tie has
    probability σ(δ - d) - σ(-δ - d) ∝ σ(δ + d) σ(δ - d) for the margin δ (Rao and Kupper).

    `stages` holds the indices of the second loser of every choice, then those of the third.
    """

    margins: Tensor
    stages: tuple[Tensor, ...]

    def __call__(self, mean: Tensor, variance: Tensor) -> ExpectedLogLikelihood:
        offsets = self.margins.to(mean).expand_as(mean).clone()
        terms = torch.stack(compute_expected_log_sigmoid(mean + offsets, variance))
        for indices in self.stages:
            offsets[..., indices] = (offsets - terms[0])[..., indices - 1]
            terms[..., indices] = torch.stack(
                compute_expected_log_sigmoid((mean + offsets)[..., indices], variance[..., indices])
            )
        value, gradient, curvature = terms
        # Chain rule: each term also enters the offsets of the later terms of its choice.
        adjoint = torch.ones_like(mean)
        for indices in reversed(self.stages):
            adjoint[..., indices - 1] = (adjoint * (1 - gradient))[..., indices]
        return ExpectedLogLikelihood(value, adjoint * gradient, adjoint * curvature)
