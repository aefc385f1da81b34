"""The constants of the default surrogate."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from steelyard_engine.surrogate.kernel import KernelFamily


class FeaturePrior(NamedTuple):
    """A normal prior on one parameter per feature, with `correlation` between any two features."""

    mean: float
    std: float
    correlation: float


class LogNormalPrior(NamedTuple):
    """A prior whose logarithm is normal with `log_std`."""

    median: float
    log_std: float


class KernelCandidate(NamedTuple):
    """A kernel on a feature map of `degree`, with the starting point of its optimization.

    Degree 1 is an ordinary ARD kernel. The first amplitudes are their prior median times
    `initial_amplitude_factor`. `expects_noise` selects the prior of the nugget. The candidate is
    skipped below `min_run_count` runs, or if an earlier one has a leave-one-out error below
    `min_error` times the output's std.
    """

    family: KernelFamily
    degree: int
    min_error: float = 0.0
    initial_amplitude_factor: float = 1.0
    initial_nugget: float = 1e-4
    expects_noise: bool = False
    min_run_count: int = 0


@dataclass(frozen=True)
class GPConfig:
    """The priors, optimizer settings and refit schedule of the default surrogate.

    Attributes:
        log_amplitude_prior: Its median is divided by the square root of the feature count.
        censored_std_prior: The prior std of an output that is not censored is profiled out.
        schedule_growth_factor: Beyond `min_schedule_run_count` runs, the hyperparameters are
            refitted whenever the run count has grown by this factor.
        min_noise_fraction: Noise below this fraction of the output's std is not evident.
        sign_margin_fraction: An output that keeps its sign is compressed below this fraction of
            its smallest magnitude.
        sign_z_score: The sign is not kept if a prediction is this many std beyond zero.
    """

    candidates: tuple[KernelCandidate, ...] = (
        KernelCandidate(KernelFamily.RBF, 8),
        KernelCandidate(KernelFamily.MATERN32, 8, 0.02),
        KernelCandidate(KernelFamily.MATERN52, 1, 0.05, 3.0, 1e-3, min_run_count=16),
        KernelCandidate(KernelFamily.RBF, 8, 0.15, 1.0, 3e-2, expects_noise=True, min_run_count=16),
    )
    log_amplitude_prior: FeaturePrior = FeaturePrior(math.log(0.6), 1.3, 0.5)  # noqa: RUF009
    decay_logit_prior: FeaturePrior = FeaturePrior(-1.0, 1.0, 0.35)  # noqa: RUF009
    feature_skew_prior: FeaturePrior = FeaturePrior(0.0, 0.2, 0.0)  # noqa: RUF009
    warp_skew_std: float = 0.6
    max_warp_skew: float = 4.0
    nugget_prior: LogNormalPrior = LogNormalPrior(1e-6, 4.0)  # noqa: RUF009
    noisy_nugget_prior: LogNormalPrior = LogNormalPrior(0.02, 1.5)  # noqa: RUF009
    nugget_bounds: tuple[float, float] = (1e-10, 1e2)
    censored_std_prior: LogNormalPrior = LogNormalPrior(3.0, 1.0)  # noqa: RUF009
    censored_round_count: int = 4

    max_fit_run_count: int = 300
    max_evaluation_count: int = 60
    value_tolerance: float = 5e-4
    gradient_tolerance: float = 0.25
    min_schedule_run_count: int = 100
    schedule_growth_factor: float = 1.1

    min_noise_fraction: float = 0.03
    min_noise_run_count: int = 20
    sign_margin_fraction: float = 0.1
    sign_z_score: float = 5.0
    probe_count: int = 64
    probe_scenario_count: int = 4


DEFAULT_GP_CONFIG = GPConfig()
