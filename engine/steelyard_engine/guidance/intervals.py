"""Predictions of a design's mean outcomes, with credible intervals."""

from typing import NamedTuple

import torch
from torch import Tensor

from steelyard_engine.numerics.sampling import draw_normal_samples
from steelyard_engine.risk.measures import compute_weighted_mean
from steelyard_engine.surrogate import Surrogate
from steelyard_engine.surrogate.calibration import INTERVAL_PROBABILITY

# The cost of a joint sample is quadratic in its number of designs.
_DESIGN_BLOCK_SIZE = 256


class Estimate(NamedTuple):
    """A `value`, and the bounds of a central 90% interval that contains it, in one shape."""

    value: Tensor
    low: Tensor
    high: Tensor

    @classmethod
    def from_samples(cls, value: Tensor, samples: Tensor) -> "Estimate":
        """Return `value` (...) with the quantiles of `samples` (K, ...). NaN samples are ignored.

        A new sample falls below the j-th smallest with probability j / (K + 1).
        """
        rank = (1 - INTERVAL_PROBABILITY) / 2 * (len(samples) + 1)
        level = max(0.0, (rank - 1) / (len(samples) - 1))
        low, high = samples.nanquantile(samples.new_tensor([level, 1 - level]), dim=0)
        return cls(value, low.fmin(value), high.fmax(value))


class NoisyDesignEstimate(NamedTuple):
    """The mean `outputs` (N, p), the `outcomes` (N, m) and the `violation` (N,) of N designs."""

    outputs: Tensor
    outcomes: Estimate
    violation: Tensor


def predict_mean_outcomes(
    surrogate: Surrogate,
    designs: Tensor,
    scenarios: Tensor,
    weights: Tensor,
    seed: int,
    sample_count: int = 96,
) -> Estimate:
    """Return the outcomes (N, m) of `designs`, averaged over the scenarios with `weights` (S,).

    They are NaN for a design that is predicted to fail in every scenario.
    """
    scenarios, weights = scenarios.to(designs), weights.to(designs)
    predicted = compute_weighted_mean(surrogate.predict_outcomes(designs, scenarios)[0], weights)
    if not len(designs):
        return Estimate(predicted, predicted, predicted)

    def sample_means(block: Tensor) -> Tensor:
        samples = surrogate.sample_outcomes(block, scenarios, sample_count, seed)
        return torch.stack([compute_weighted_mean(outcomes, weights) for outcomes, _ in samples])

    blocks = [sample_means(block) for block in designs.split(_DESIGN_BLOCK_SIZE)]
    return Estimate.from_samples(predicted, torch.cat(blocks, 1))


def mean_intervals(
    surrogate: Surrogate,
    designs: Tensor,
    scenarios: Tensor,
    weights: Tensor,
    seed: int,
    sample_count: int = 96,
) -> tuple[Tensor, Tensor]:
    """Return the bounds (N, m) of `predict_mean_outcomes`."""
    return predict_mean_outcomes(surrogate, designs, scenarios, weights, seed, sample_count)[1:]


def estimate_noisy_designs(
    surrogate: Surrogate,
    designs: Tensor,
    observed_outputs: Tensor,
    seed: int,
    sample_count: int = 256,
) -> NoisyDesignEstimate:
    """Return the true means of `designs` (N, d) that were run, in a problem without conditions.

    A noisy output is replaced by its posterior. The others keep their `observed_outputs` (N, p).
    The violation is zero only where the true means satisfy the constraints with a posterior
    probability of at least `constraint_probability`.
    """
    problem, scenario = surrogate.problem, designs.new_zeros(1, 0)
    z_scores = draw_normal_samples(observed_outputs.shape[1], sample_count, seed).to(designs)
    z_scores = torch.cat([torch.zeros_like(z_scores[:1]), z_scores])
    outputs = surrogate.predict_shifted_outputs(designs, scenario, designs.new_ones(1), z_scores)
    outputs = outputs[:, :, 0].where(surrogate.noisy_outputs, observed_outputs)
    outcomes, violation = problem.compute_outcomes(designs, scenario, outputs)
    if not len(designs):
        return NoisyDesignEstimate(outputs[0], Estimate(*outcomes[:3]), violation[0])
    likely_violation = violation[1:].nanquantile(
        problem.constraint_probability, dim=0, interpolation="higher"
    )
    estimate = Estimate.from_samples(outcomes[0], outcomes[1:])
    return NoisyDesignEstimate(outputs[0], estimate, likely_violation.maximum(violation[0]))
