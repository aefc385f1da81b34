"""The constants of recommendations and explanations."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AdviceConfig:
    """The estimation of a menu's regret."""

    # `Recommendation.confidence` is the probability that the normalized regret is at most this.
    regret_tolerance: float = 0.05
    sample_count: int = 1024
    # A group's welfare averages over its members' samples, so it needs fewer of each.
    group_sample_count: int = 256
    # How many of each person's best candidates are scored for a group menu.
    personal_best_count: int = 16

    # The remaining fields apply to designs with scenario outcomes.
    # Sample paths, and anchors of those paths, in the last two stages and in the coarse stage.
    path_count: int = 256
    coarse_path_count: int = 32
    # The CVaR level of the dominance filter when the caller gives no `risk_level`.
    dominance_risk_level: float = 0.9
    # With a `risk_level`, an objective's CVaRs count for at most this many ranges of its means.
    max_cvar_range_ratio: float = 2.0
    # The number of random designs from which the median utility is estimated.
    reference_design_count: int = 32
    # The last stage samples about this many outcomes, but at least `min_finalist_count` designs.
    outcome_budget: int = 2048
    min_finalist_count: int = 40
    # The coarse stage keeps this multiple of the number of finalists.
    coarse_retention_factor: int = 6
    # Sample paths are evaluated in at most this many scenarios. The posterior mean uses all.
    max_sampled_scenario_count: int = 64


@dataclass(frozen=True)
class ExplanationConfig:
    """The estimation of importances, value curves and exchange rates."""

    sample_count: int = 1024
    group_sample_count: int = 256
    curve_point_count: int = 13
    # The finite-difference step of a slope, as a fraction of the objective's range.
    slope_step: float = 0.2
    # The probability beyond each end of a 90% interval.
    tail_probability: float = 0.05
    # An importance is negligible below this fraction of an equal share.
    negligible_share: float = 0.25
    # No rate is given if the slope of the currency is nonpositive in more than this fraction of
    # the samples, or if fewer than `min_rate_sample_count` samples agree with the goals.
    max_nonpositive_fraction: float = 1 / 3
    min_rate_sample_count: int = 40


DEFAULT_ADVICE_CONFIG = AdviceConfig()
DEFAULT_EXPLANATION_CONFIG = ExplanationConfig()
