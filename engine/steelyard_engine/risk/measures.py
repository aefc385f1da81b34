"""Univariate risk measures over scenarios, where larger values are better.

`values` are (N, S, m) and `weights` are (S,). A value is NaN where the design failed. Each measure
covers the scenarios in which a design succeeded, and is NaN if there are none.
"""

import torch
from torch import Tensor

# Absorbs the rounding error of a sum of weights when it is compared with a probability.
PROBABILITY_TOLERANCE = 1e-9


def compute_weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Return the expectation (N, m) over scenarios."""
    return (values.nan_to_num() * _normalize_weights(values, weights)).sum(1)


def compute_worst_case(values: Tensor) -> Tensor:
    """Return the minimum (N, m) over scenarios."""
    minimum = values.nan_to_num(torch.inf).amin(1)
    return minimum.masked_fill(minimum.isinf(), torch.nan)


def compute_cvar(values: Tensor, weights: Tensor, risk_level: float) -> Tensor:
    """Return the conditional value at risk (N, m): the mean of the lowest 1 - `risk_level`."""
    tail_probability = max(1 - risk_level, PROBABILITY_TOLERANCE)
    tail_size = count_tail_scenarios(weights / weights.sum(), risk_level)
    sort_keys = values.nan_to_num(torch.inf, torch.inf, torch.inf)
    tail_values, indices = sort_keys.topk(tail_size, dim=1, largest=False)
    probabilities = _normalize_weights(values, weights).gather(1, indices)
    remaining = tail_probability - (probabilities.cumsum(1) - probabilities)
    tail_weights = remaining.clamp(min=0).minimum(probabilities)
    return (tail_values.nan_to_num(posinf=0) * tail_weights).sum(1) / tail_weights.sum(1)


def count_tail_scenarios(weights: Tensor, risk_level: float) -> int:
    """Return the most scenarios that a tail of probability 1 - `risk_level` can span."""
    within_tail = weights.sort().values.cumsum(0) <= 1 - risk_level + PROBABILITY_TOLERANCE
    return min(int(within_tail.sum()) + 1, len(weights))


def _normalize_weights(values: Tensor, weights: Tensor) -> Tensor:
    """Return the scenario probabilities (N, S, m), conditional on the value being finite."""
    masked_weights = values.isfinite() * weights[:, None]
    return masked_weights / masked_weights.sum(1, keepdim=True)
