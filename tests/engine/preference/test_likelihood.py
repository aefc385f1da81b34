"""The likelihood of choices, rankings and ties, against its definition."""

import itertools
import math

import pytest
import torch
from scipy import integrate, special, stats

from steelyard_engine.preference import (
    Answer,
    gather,
)
from steelyard_engine.preference.comparisons import Comparisons
from steelyard_engine.preference.likelihood import compute_expected_log_sigmoid, create_likelihood
from tests.engine.preference.elicitation import (
    DEFAULT_CONFIG,
    MAXIMIZE,
    RESPONSES,
)

TIE_MARGIN = DEFAULT_CONFIG.responses.tie_margin


def compute_exact_log_likelihood(utilities, best=None, ranking=None, same=False):
    """Return the softmax, Plackett-Luce or Rao-Kupper log likelihood of utilities (..., q)."""
    if best is not None:
        return utilities.log_softmax(-1)[..., best]
    if ranking is not None:
        ordered = utilities[..., list(ranking)]
        return sum(ordered[..., rank:].log_softmax(-1)[..., 0] for rank in range(len(ranking)))
    first, second = torch.combinations(torch.arange(utilities.shape[-1])).T
    gaps = (utilities[..., first] - utilities[..., second]).abs()
    return ((TIE_MARGIN - gaps).sigmoid() - (-TIE_MARGIN - gaps).sigmoid()).log().sum(-1)


def build_likelihood(response):
    """Return an answer's likelihood, and the matrix that maps four utilities to its differences."""
    options = torch.eye(4, dtype=torch.float64)
    normalizer = gather(options, [MAXIMIZE] * 4, 0).normalizer
    comparisons = Comparisons.from_answers([Answer(options, **response)], normalizer)
    return create_likelihood(comparisons, TIE_MARGIN), comparisons.winners - comparisons.losers


@pytest.mark.parametrize(("mean", "std"), [(0, 0.01), (2, 1), (-3, 2), (40, 30), (-5, 200)])
def test_expected_log_sigmoid_matches_quadrature(mean, std):
    def compute_expectation(function):
        def evaluate_integrand(difference):
            return function(difference) * stats.norm.pdf(difference, mean, std)

        edges = sorted({mean - 9 * std, mean, mean + 9 * std, -20, 0, 20})
        return sum(
            integrate.quad(evaluate_integrand, *ends)[0] for ends in itertools.pairwise(edges)
        )

    expected = [
        compute_expectation(special.log_expit),
        compute_expectation(lambda d: special.expit(-d)),
        compute_expectation(lambda d: special.expit(d) * special.expit(-d)),
    ]
    actual = compute_expected_log_sigmoid(*torch.tensor([mean, std**2], dtype=torch.float64))
    assert [float(value) for value in actual] == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize("response", RESPONSES, ids=str)
def test_likelihood_is_exact_at_zero_variance(response):
    likelihood, contrasts = build_likelihood(response)
    utilities = 3 * torch.randn(50, 4, dtype=torch.float64)
    differences = utilities @ contrasts.T
    actual = likelihood(differences, torch.zeros_like(differences)).value.sum(-1)
    if "same" in response:
        # The constant factor that the engine omits, for each of the six pairs.
        actual += 6 * math.log(1 - math.exp(-2 * TIE_MARGIN))
    expected = compute_exact_log_likelihood(utilities, **response)
    torch.testing.assert_close(actual, expected, atol=2e-3, rtol=0)


@pytest.mark.parametrize("response", RESPONSES, ids=str)
def test_gradient_and_curvature_match_autograd(response):
    likelihood, contrasts = build_likelihood(response)
    mean = (2 * torch.randn(len(contrasts), dtype=torch.float64)).requires_grad_()
    variance = (1 + 9 * torch.rand_like(mean)).requires_grad_()
    terms = likelihood(mean, variance)
    mean_gradient, variance_gradient = torch.autograd.grad(terms.value.sum(), [mean, variance])
    torch.testing.assert_close(terms.gradient, mean_gradient)
    torch.testing.assert_close(terms.curvature, -2 * variance_gradient)
