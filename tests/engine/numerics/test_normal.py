import numpy as np
import pytest
import torch
from scipy import stats

from steelyard_engine.numerics.normal import (
    compute_expected_improvement,
    compute_expected_maximum,
    compute_normal_cdf,
    compute_normal_pdf,
)


def test_cdf_and_pdf_match_scipy_far_into_the_tails():
    z = torch.linspace(-15, 15, 61, dtype=torch.float64)
    np.testing.assert_allclose(compute_normal_cdf(z), stats.norm.cdf(z), rtol=1e-10)
    np.testing.assert_allclose(compute_normal_pdf(z), stats.norm.pdf(z), rtol=1e-10)


@pytest.mark.parametrize(("mean", "std", "threshold"), [(0, 1, 0), (2, 0.5, 1), (-1, 2, 7)])
def test_expected_improvement_matches_quadrature(mean, std, threshold):
    expected = stats.norm(mean, std).expect(lambda value: value - threshold, lb=threshold)
    actual = compute_expected_improvement(*torch.tensor([mean, std, threshold]).double())
    assert actual.item() == pytest.approx(expected, rel=1e-6)


def test_expected_improvement_with_zero_std_is_positive_part():
    mean = torch.tensor([-1.0, 1, 4], dtype=torch.float64)
    actual = compute_expected_improvement(mean, torch.zeros_like(mean), 1.0)
    assert actual.tolist() == pytest.approx([0, 0, 3], abs=1e-200)


def test_expected_improvement_passes_gradcheck():
    mean = torch.tensor([[-1.0], [0.5]], dtype=torch.float64, requires_grad=True)
    std = torch.tensor([0.3, 2.0, 1.0], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(compute_expected_improvement, (mean, std, 0.5))


def test_expected_maximum_matches_monte_carlo():
    means, covariance = [0.3, -0.2], [[1.0, 0.6], [0.6, 2.0]]
    samples = np.random.default_rng(0).multivariate_normal(means, covariance, 400_000)
    actual = compute_expected_maximum(*torch.tensor([*means, 1.8**0.5]).double())
    assert actual.item() == pytest.approx(samples.max(1).mean(), abs=0.005)
