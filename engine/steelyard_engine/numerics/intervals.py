"""Prediction intervals from a few Monte Carlo samples."""

import math

from scipy import stats
from torch import Tensor


def compute_prediction_interval(
    samples: Tensor, estimate: Tensor, confidence: float = 0.9
) -> tuple[Tensor, Tensor]:
    """Return the bounds (...) of Student's central prediction interval for `samples` (K, ...).

    The interval is clipped to the range of the samples, then extended to contain `estimate` (...).
    NaN samples are ignored. Empirical quantiles of few samples would be too narrow, and need about
    twice as many samples for the same variance.
    """
    count, mean = len(samples), samples.nanmean(0)
    t_quantile = float(stats.t.ppf((1 + confidence) / 2, count - 1))
    population_std = (samples - mean).square().nanmean(0).sqrt()
    half_width = t_quantile * math.sqrt((count + 1) / (count - 1)) * population_std
    minimum, maximum = samples.nanquantile(samples.new_tensor([0, 1]), dim=0)
    low, high = (mean - half_width).maximum(minimum), (mean + half_width).minimum(maximum)
    return low.fmin(estimate), high.fmax(estimate)
