"""What a study asks of its surrogate: guided runs, predictions and sensitivity indices.

See docs/methods/guidance.md.
"""

from steelyard_engine.guidance.intervals import (
    Estimate,
    NoisyDesignEstimate,
    estimate_noisy_designs,
    mean_intervals,
    predict_mean_outcomes,
)
from steelyard_engine.guidance.proposal import propose_for
from steelyard_engine.guidance.sensitivity import (
    SobolConfig,
    compute_sobol_indices,
    compute_surrogate_sobol_indices,
    estimate_sobol_indices,
    sample_sobol_points,
)
from steelyard_engine.guidance.unexplored import sample_unexplored_outcomes

__all__ = [
    "Estimate",
    "NoisyDesignEstimate",
    "SobolConfig",
    "compute_sobol_indices",
    "compute_surrogate_sobol_indices",
    "estimate_noisy_designs",
    "estimate_sobol_indices",
    "mean_intervals",
    "predict_mean_outcomes",
    "propose_for",
    "sample_sobol_points",
    "sample_unexplored_outcomes",
]
