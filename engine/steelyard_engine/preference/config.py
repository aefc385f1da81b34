"""The constants of preference learning, and the preferences that a person states beforehand."""

import math
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from torch import Tensor


class Prior(Enum):
    """The prior over utility functions."""

    STRUCTURED = auto()
    PAPER = auto()


class ExchangeRate(NamedTuple):
    """One unit of the objective at `objective_index` is worth `rate` units of the reference."""

    objective_index: int
    reference_index: int
    rate: float


@dataclass(frozen=True)
class NormalizationConfig:
    """The map from features in the user's units to points near the unit box."""

    # Points are rounded to this spacing, so that a change of units gives identical numbers.
    grid_spacing: float = 2.0**-30
    # Tukey's outer fences, in interquartile ranges.
    fence_distance: float = 3.0
    # Outside the box, the map is nearly linear up to this distance and then compresses.
    tail_scale: float = 0.4
    # A feature has full relevance once its range is this multiple of its resolution.
    full_relevance_range: float = 2.0
    # The resolution of a feature that states none, as a fraction of its magnitude.
    default_relative_resolution: float = 1e-3
    min_relevance: float = 0.01
    # Normalized points closer than this are indistinguishable at any resolution.
    min_tolerance: float = 1e-7


@dataclass(frozen=True)
class CandidateConfig:
    """The subsets of the candidates that are scored."""

    reference_count: int = 32
    # Up to this many candidates, all are in the core set.
    max_exhaustive_count: int = 512
    # Otherwise the core set holds random candidates, and those of `core_pool_size` candidates
    # that have the lowest regret under any of `core_utility_count` prior samples.
    core_random_count: int = 96
    core_low_regret_count: int = 256
    core_pool_size: int = 16_384
    core_utility_count: int = 256
    # The shortlist adds the nearest neighbors of the incumbents: the points with the highest
    # posterior mean among the core set and the most recent winners.
    incumbent_count: int = 4
    neighbor_count: int = 64
    recent_winner_count: int = 32


@dataclass(frozen=True)
class ResponseConfig:
    """The prior over how a person responds. Each `z` is a standard normal latent."""

    # Options whose utilities differ by less than this many noise units are likely to tie.
    tie_margin: float = 1.0
    # The sharpness is median × exp(std × z + tail × max(z, 0)²). The median and std are those of
    # survey respondents, and the tail admits people who answer almost without noise.
    sharpness_median: float = 8.0
    sharpness_log_std: float = 1.2
    sharpness_tail: float = 0.5
    # The probability of an answer that ignores the options is log-normal.
    lapse_rate_median: float = 0.02
    lapse_rate_log_std: float = 0.7
    max_lapse_rate: float = 0.3
    # The log odds in favor of the first option are scale × z × |z|.
    side_bias_scale: float = 0.3


@dataclass(frozen=True)
class WeightPriorConfig:
    """The prior over swing weights. Each `z` is a standard normal latent."""

    # A weight about which nothing is stated is max(z + offset, 0)^1.5, so it can be zero.
    offset: float = 2.0
    # The offset in a plain weighted sum, whose users often ignore an objective.
    linear_offset: float = 1.1
    # Below this `z`, the person prefers the opposite of the objective's goal.
    reversal_threshold: float = -2.1
    # Standard deviations of a log weight that a statement involves, without and with `weight`.
    log_weight_std: float = 0.8
    stated_log_weight_std: float = 0.4
    exchange_rate_log_std: float = 0.15
    # The standard deviation of the log ratio of two ordered weights, as a fraction of its mean.
    order_relative_std: float = 0.5
    # The probability that the stated exchange rates and order describe the person.
    statement_probability: float = 0.95


@dataclass(frozen=True)
class ParametricPriorConfig:
    """The prior over parametric utility functions, in normalized units."""

    # Standard deviations of an aspiration level around the best value, and of an ideal point
    # around the center of the range.
    aspiration_std: float = 0.25
    ideal_point_std: float = 0.4
    # The probability of a plain weighted sum, without curvature, steps or a residual. It predicts
    # the choices of survey respondents better than more flexible functions do.
    linear_probability: float = 0.4
    # Otherwise the curvature is z + offset, clamped to [0, 1].
    curvature_offset: float = 1.5
    # Stated exchange rates multiply the curvature and the step heights by this.
    exchange_rate_curvature: float = 0.15
    # An objective has a step, such as a threshold, if its latent exceeds this.
    step_threshold: float = 0.6
    step_level_mean: float = 0.55
    step_level_std: float = 0.25
    step_width_median: float = 0.05
    # Bounds the standardization of a utility that is constant over the reference points.
    min_utility_std: float = 0.02
    # The width over which the kink of a shortfall is smoothed.
    smoothing_width: float = 0.05


@dataclass(frozen=True)
class ResidualConfig:
    """The GP that is added to each parametric utility, and its variational inference."""

    inducing_point_count: int = 48
    # The Matérn lengthscale, as a fraction of the diagonal of the unit box.
    relative_lengthscale: float = 0.45
    # The amplitude, relative to the parametric utility, is scale × max(z + offset, 0).
    amplitude_scale: float = 0.2
    amplitude_offset: float = 1.0
    # The median amplitude that is added if no feature has a direction.
    undirected_amplitude: float = 0.3
    step_count: int = 4


@dataclass(frozen=True)
class ParticleConfig:
    """The sequential Monte Carlo sampler of the mixture's components."""

    particle_count: int = 256
    # Particles are resampled and moved once their effective fraction falls below this.
    min_effective_fraction: float = 0.7
    # The Metropolis steps for each halving of the effective fraction, within these bounds.
    move_count: int = 3
    max_move_count: int = 9
    target_acceptance_rate: float = 0.35
    # The proposal adopts a latent's posterior mean and std where they differ from the prior's by
    # more than this.
    proposal_tolerance: float = 0.15
    # For intervals and probabilities, each particle is replicated and moved again, unless there
    # are more comparisons than `max_replicated_comparison_count`.
    replica_count: int = 4
    max_replicated_comparison_count: int = 128


@dataclass(frozen=True)
class LogNormalHyperprior:
    """A log-normal prior on a positive hyperparameter."""

    median: float
    log_std: float

    def compute_log_density(self, values: Tensor) -> Tensor:
        """Return the log density of the logarithm of `values`, up to a constant."""
        return -0.5 * ((values.log() - math.log(self.median)) / self.log_std).square()


@dataclass(frozen=True)
class PaperPriorConfig:
    """The hyperpriors, virtual comparisons and optimizer of `Prior.PAPER`."""

    # Wide hyperpriors keep the fit finite when the answers are few or perfectly consistent.
    amplitude_hyperprior: LogNormalHyperprior = LogNormalHyperprior(5.0, 1.5)
    # Relative to the diagonal of the unit box.
    lengthscale_hyperprior: LogNormalHyperprior = LogNormalHyperprior(0.5, 1.5)
    virtual_comparison_count: int = 64
    # How far virtual comparisons extend beyond the unit box: δ in Huber et al., Algorithm 2.
    virtual_box_margin: float = 2.0
    # The inducing points are the compared points, subsampled if necessary, and some Sobol points.
    max_compared_inducing_count: int = 192
    sobol_inducing_count: int = 8
    jitter: float = 1e-6
    # The natural-gradient steps, and those of them that also update the hyperparameters.
    step_count: int = 35
    hyperparameter_steps: range = range(3, 31, 3)
    natural_gradient_step_size: float = 0.5
    rprop_step_size: float = 0.4


@dataclass(frozen=True)
class QueryConfig:
    """The maximization of qEUBO over queries and menus."""

    # How many of the best partners of the incumbent, and of its best partner, are paired up.
    partner_count: int = 12
    # Random candidates join them, since a noisy person reveals most about distant options.
    random_finalist_count: int = 12
    random_pool_size: int = 64
    # Queries end when no pair's qEUBO exceeds the highest posterior mean by more than this.
    min_eubo_gain: float = 1e-9
    # A pair is excluded if both points are this close to those of a skipped pair, relative to
    # the distance within the skipped pair.
    skip_radius: float = 0.25
    # A pair's score adds two terms to its noise-aware qEUBO. The first is the expected improvement
    # from one of `rival_count` rivals of the incumbent, if the answer moved their posterior mean
    # `lookahead_factor` times as far. The second is the information about whether answers are
    # random.
    rival_count: int = 16
    lookahead_factor: float = 3.0
    lookahead_weight: float = 3.0
    signal_information_weight: float = 0.4
    # Monte Carlo sample counts.
    eubo_sample_count: int = 256
    probability_sample_count: int = 2048


@dataclass(frozen=True)
class DiagnosticsConfig:
    """The checks for random and contradictory answers."""

    # The prior probability that a person's answers are unrelated to the options.
    random_answer_probability: float = 0.3
    # Answers are reported to carry no signal below this posterior probability of one.
    min_signal_probability: float = 0.45
    max_error_rate: float = 0.33
    # With fewer comparisons than this, a preference cycle marks the answers as inconsistent.
    min_comparison_count: int = 16
    # An answer conflicts with the others if it is an error with at least this probability.
    min_conflict_probability: float = 0.85
    # A tie can be an error only if the log odds of one option exceed this.
    min_tie_error_logit: float = 4.0


@dataclass(frozen=True)
class DecompositionConfig:
    """The extrapolation of the utility to scenario outcomes, in normalized units."""

    # The largest deviation from a design's mean at which the learned utility is evaluated.
    max_deviation: float = 1 / 3
    # The finite-difference step of the slope at which the residual is valued.
    slope_step: float = 0.5


@dataclass(frozen=True)
class PreferenceConfig:
    """The configuration of preference learning.

    `monotonicity` and `random_query_count` apply to `Prior.PAPER` only. The default number of
    initial random queries is 2(k + 1) for k features. `exchange_rates` and `importance_order`, the
    indices of objectives from the most important, apply to `Prior.STRUCTURED` only.
    """

    prior: Prior = Prior.STRUCTURED
    monotonicity: bool = False
    random_query_count: int | None = None
    exchange_rates: tuple[ExchangeRate, ...] = ()
    importance_order: tuple[int, ...] = ()
    normalization: NormalizationConfig = NormalizationConfig()
    candidates: CandidateConfig = CandidateConfig()
    responses: ResponseConfig = ResponseConfig()
    weight_prior: WeightPriorConfig = WeightPriorConfig()
    parametric_prior: ParametricPriorConfig = ParametricPriorConfig()
    residual: ResidualConfig = ResidualConfig()
    particles: ParticleConfig = ParticleConfig()
    paper_prior: PaperPriorConfig = PaperPriorConfig()
    queries: QueryConfig = QueryConfig()
    diagnostics: DiagnosticsConfig = DiagnosticsConfig()
    decomposition: DecompositionConfig = DecompositionConfig()


DEFAULT_PREFERENCE_CONFIG = PreferenceConfig()
