"""Calibration of the posterior std by leave-one-out cross-validation."""

import math
from statistics import NormalDist

import torch
from torch import Tensor

INTERVAL_PROBABILITY = 0.9
_INTERVAL_Z_SCORE = NormalDist().inv_cdf((1 + INTERVAL_PROBABILITY) / 2)
# The median, then the bounds of the central interval.
INTERVAL_Z_SCORES = (0.0, -_INTERVAL_Z_SCORE, _INTERVAL_Z_SCORE)


def compute_calibration_factor(z_scores: Tensor, leverage: float, prior_count: int = 2) -> float:
    """Return the factor on the std with which central 90% intervals hold 90% of new values.

    It is the conformal quantile of the absolute leave-one-out `z_scores` (n,). `prior_count`
    further scores at the nominal quantile keep a few lucky runs from narrowing the intervals.

    The hyperparameters have seen every run, so those scores are too small. `leverage` is the mean
    variance that the hyperparameters' uncertainty adds to a prediction, relative to its own. It
    counts twice, because the fit both shrinks the errors at the runs and adds errors elsewhere.
    """
    scores = torch.cat([z_scores.abs() / _INTERVAL_Z_SCORE, z_scores.new_ones(prior_count)])
    level = min(1.0, INTERVAL_PROBABILITY * (1 + 1 / len(scores)))
    factor = float(scores.nanquantile(level)) * (1 + 2 * leverage)
    return factor if math.isfinite(factor) else 1.0
