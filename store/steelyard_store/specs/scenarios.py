"""Sampling a spec's uncertainties with NumPy, since the API server does not load the engine."""

import math
from collections.abc import Collection, Sequence
from statistics import NormalDist

import numpy as np

from steelyard.v1.spec_pb2 import Spec, Uncertainty
from steelyard_store.columns import Array, Arrays
from steelyard_store.specs.compiled import CompiledSpec


def sample_uncertainties(
    compiled_spec: CompiledSpec, names: Collection[str], count: int, seed: int
) -> Arrays:
    """Return a Latin hypercube of `count` equally likely scenarios of the uncertainties `names`.

    The levels are the midpoints of their strata, in random order.
    """
    spec, choices_by_name = compiled_spec.spec, compiled_spec.get_choices_by_name()
    generator = np.random.default_rng(seed)
    levels = (np.arange(count) + 0.5) / count
    scenario_weights = [scenario.weight or 1.0 for scenario in spec.scenarios]
    samples: Arrays = {}
    for uncertainty in spec.uncertainties:
        if uncertainty.name not in names:
            continue
        # Joint scenarios share their levels, so that each is drawn whole.
        if not (spec.scenarios and samples):
            levels = generator.permutation(levels)
        if (choices := choices_by_name.get(uncertainty.name)) is None:
            samples[uncertainty.name] = _compute_quantiles(uncertainty, levels)
        else:
            weights = np.cumsum(scenario_weights or uncertainty.weights or np.ones(len(choices)))
            samples[uncertainty.name] = choices[np.searchsorted(weights / weights[-1], levels)]
    return samples


def count_scenarios(spec: Spec, uncertainties: Sequence[Uncertainty], max_count: int) -> int:
    """Return the number of joint values of `uncertainties`, or `max_count` if there are more."""
    if spec.scenarios and uncertainties:
        return min(len(spec.scenarios), max_count)
    return min(math.prod(len(item.choices) or max_count for item in uncertainties), max_count)


def _compute_quantiles(uncertainty: Uncertainty, levels: Array) -> Array:
    if uncertainty.HasField("uniform"):
        uniform = uncertainty.uniform
        return np.asarray(uniform.low + levels * (uniform.high - uniform.low))
    if uncertainty.HasField("triangular"):
        triangular = uncertainty.triangular
        low, mode, high = triangular.low, triangular.mode, triangular.high
        rising = low + np.sqrt(levels * (high - low) * (mode - low))
        falling = high - np.sqrt((1 - levels) * (high - low) * (high - mode))
        return np.where(levels < (mode - low) / (high - low), rising, falling)
    z_scores = np.array([NormalDist().inv_cdf(level) for level in levels])
    if uncertainty.HasField("normal"):
        return np.asarray(uncertainty.normal.mean + uncertainty.normal.std * z_scores)
    return np.asarray(uncertainty.lognormal.median * np.exp(uncertainty.lognormal.sigma * z_scores))
