import pytest
import torch

from steelyard_engine.numerics.intervals import compute_prediction_interval


def test_interval_from_twenty_samples_has_nominal_coverage():
    samples = torch.randn(21, 20_000, generator=torch.Generator().manual_seed(0))
    low, high = compute_prediction_interval(samples[:20], samples[:20].mean(0))
    assert 0.875 < ((low < samples[20]) & (samples[20] < high)).double().mean() < 0.905


def test_interval_ignores_nan_and_is_clipped_to_sample_range():
    samples = torch.tensor([[1.0, 1, 1, 0.5, torch.nan], [torch.nan] * 5]).T
    low, high = compute_prediction_interval(samples, torch.tensor([0.9, torch.nan]))
    assert (low[0], high[0]) == (0.5, 1)
    assert low[1].isnan()


def test_interval_is_extended_to_the_estimate():
    samples = torch.tensor([[1.0, 1], [2, 2]])
    low, high = compute_prediction_interval(samples, torch.tensor([-4.0, 7]))
    assert (low.tolist(), high.tolist()) == ([-4, 1], [2, 7])


def test_half_width_matches_tabulated_student_quantile():
    samples = torch.tensor([-10.0, -1, 0, 1, 10], dtype=torch.float64)
    low, high = compute_prediction_interval(samples, samples.mean(), confidence=0.5)
    # The 0.75 quantile of Student's distribution with 4 degrees of freedom is 0.7407.
    half_width = 0.7407 * samples.std().item() * (1 + 1 / 5) ** 0.5
    assert (low.item(), high.item()) == pytest.approx((-half_width, half_width), rel=1e-4)
