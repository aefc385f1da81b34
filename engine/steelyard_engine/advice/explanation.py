"""One-at-a-time sensitivity analysis of the utility around the best design."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from steelyard_engine.advice.config import DEFAULT_EXPLANATION_CONFIG, ExplanationConfig
from steelyard_engine.advice.utility_samples import (
    MIN_UTILITY_RANGE,
    GroupAggregation,
    sample_centered_utilities,
)
from steelyard_engine.numerics.sampling import create_generator
from steelyard_engine.objectives import Goal
from steelyard_engine.preference import Candidates, UtilityPosterior

UtilitySampler = Callable[[Tensor], Tensor]
"""Maps points (n, k) to joint samples (n, s) of a utility."""


@dataclass(frozen=True)
class Estimate:
    """A value with its central 90% credible interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class ObjectiveExplanation:
    """The swing weight (`importance`), value function and exchange rate of one objective.

    `curve` is the value at each of the increasing `outcomes`, on the scale of `importance`.
    `exchange_rate` is the marginal rate of substitution: the units of the currency that equal one
    unit of improvement within `step`, which goes from the worse outcome to the better. It is None
    for the currency itself, and where its interval is unbounded. `irrelevance_probability` is the
    probability that the importance is negligible.
    """

    importance: Estimate
    outcomes: tuple[float, ...]
    curve: tuple[Estimate, ...]
    step: tuple[float, float]
    exchange_rate: Estimate | None
    irrelevance_probability: float


@dataclass(frozen=True)
class Explanation:
    """`row` is the best design. `conflicts` are indices of answers, the least probable first."""

    row: int
    objectives: tuple[ObjectiveExplanation, ...]
    conflicts: tuple[int, ...]


@torch.inference_mode()
def explain(
    posterior: UtilityPosterior,
    currency: int,
    config: ExplanationConfig = DEFAULT_EXPLANATION_CONFIG,
) -> Explanation:
    """Return the explanation, with exchange rates in units of the objective at index `currency`."""
    candidates, (indices, shortlist) = posterior.candidates, posterior.shortlist
    row = int(candidates.rows[indices[shortlist.mean.argmax()]])

    def sample_utilities(points: Tensor) -> Tensor:
        generator = create_generator(candidates.seed, "explanation")
        return posterior.predict_joint(points).sample(config.sample_count, generator)

    incumbent = shortlist.points[shortlist.mean.argmax()]
    objectives = _explain_objectives(candidates, sample_utilities, incumbent, currency, config)
    return Explanation(row, objectives, posterior.diagnostics.conflicts)


@torch.inference_mode()
def explain_group(
    posteriors: Sequence[UtilityPosterior],
    aggregation: GroupAggregation,
    features: Tensor,
    currency: int,
    config: ExplanationConfig = DEFAULT_EXPLANATION_CONFIG,
) -> tuple[ObjectiveExplanation, ...]:
    """Return each objective's explanation for the group's welfare around `features` (k,)."""
    candidates = posteriors[0].candidates

    def sample_welfare(points: Tensor) -> Tensor:
        return _sample_welfare(posteriors, aggregation, points, config.group_sample_count)

    incumbent = candidates.normalizer.normalize(features)
    return _explain_objectives(candidates, sample_welfare, incumbent, currency, config)


@torch.inference_mode()
def attribute_difference(
    posteriors: Sequence[UtilityPosterior],
    aggregation: GroupAggregation,
    features: Tensor,
    config: ExplanationConfig = DEFAULT_EXPLANATION_CONFIG,
) -> Tensor:
    """Return each objective's part (k,) in the welfare of `features[0]` minus `features[1]`.

    A part is the effect of exchanging one objective, averaged over the two designs.
    """
    points = posteriors[0].candidates.normalizer.normalize(features)
    is_varied = torch.eye(points.shape[1], dtype=torch.bool, device=points.device)
    exchanged = torch.where(is_varied, points.flip(0)[:, None], points[:, None]).flatten(0, 1)
    samples = _sample_welfare(
        posteriors, aggregation, torch.cat([points, exchanged]), config.group_sample_count
    )
    welfare = samples.mean(1)
    first_losses, second_losses = welfare[:2, None] - welfare[2:].view(2, -1)
    parts: Tensor = (first_losses - second_losses) / 2
    return parts


def _sample_welfare(
    posteriors: Sequence[UtilityPosterior],
    aggregation: GroupAggregation,
    points: Tensor,
    sample_count: int,
) -> Tensor:
    """Return samples (n, s) of the welfare, with each person's expected best design at 1."""
    normalized = []
    for person_index, posterior in enumerate(posteriors):
        _, shortlist = posterior.shortlist
        best = shortlist.select(shortlist.mean.argmax()[None])
        mean, samples = sample_centered_utilities(
            posterior,
            best.concatenate(posterior.predict_joint(points)),
            sample_count,
            create_generator(posterior.candidates.seed, "explanation", person_index),
        )
        scale = mean[0] if mean[0] > MIN_UTILITY_RANGE else samples.std() + MIN_UTILITY_RANGE
        normalized.append(1 + (samples[1:] - mean[0]) / scale)
    return aggregation.aggregate_utilities(normalized)


def _explain_objectives(
    candidates: Candidates,
    sample_utilities: UtilitySampler,
    incumbent: Tensor,
    currency: int,
    config: ExplanationConfig,
) -> tuple[ObjectiveExplanation, ...]:
    normalizer = candidates.normalizer
    objective_count = len(candidates.objectives)
    if not 0 <= currency < objective_count:
        raise ValueError(
            f"currency must be an objective index from 0 to {objective_count - 1}, got {currency}."
        )

    # The levels of each objective increase in the user's units.
    levels = torch.linspace(0, 1, config.curve_point_count).to(incumbent)
    levels = torch.where(normalizer.span[:, None] > 0, levels, levels.flip(0))
    curves = _sample_profiles(sample_utilities, incumbent, levels)
    importances, curve_values = _normalize_curves(curves)

    peak_levels = levels.gather(1, curves.mean(-1).argmax(1, keepdim=True))[:, 0]
    step_levels = _select_step_levels(candidates, incumbent, peak_levels, config.slope_step)
    step_outcomes = normalizer.denormalize(step_levels.T).T
    step_gains = _sample_profiles(sample_utilities, incumbent, step_levels).diff(dim=1)[:, 0]
    slopes = step_gains / step_outcomes.diff(dim=1).abs()
    has_known_sign = slopes.new_tensor(
        [objective.goal is not Goal.UNDIRECTED for objective in candidates.objectives]
    ).bool()

    is_negligible = importances < config.negligible_share / objective_count
    # Medians suit the skewed posterior of a small importance. They are rescaled to sum to 1.
    scale = 1 / float(importances.median(1).values.sum())
    objectives = []
    for index, outcomes in enumerate(normalizer.denormalize(levels.T).T.tolist()):
        exchange_rate = None
        if index != currency:
            pair = [index, currency]
            exchange_rate = _estimate_exchange_rate(slopes[pair], has_known_sign[pair], config)
        objectives.append(
            ObjectiveExplanation(
                importance=_summarize_samples(
                    importances[index, None], config.tail_probability, scale
                )[0],
                outcomes=tuple(outcomes),
                curve=_summarize_samples(curve_values[index], config.tail_probability, scale),
                step=(float(step_outcomes[index, 0]), float(step_outcomes[index, 1])),
                exchange_rate=exchange_rate,
                irrelevance_probability=float(is_negligible[index].double().mean()),
            )
        )
    return tuple(objectives)


def _sample_profiles(sample_utilities: UtilitySampler, incumbent: Tensor, levels: Tensor) -> Tensor:
    """Return samples (k, n, s) of the utility as each feature takes its `levels` (k, n)."""
    is_varied = torch.eye(len(incumbent), dtype=torch.bool, device=incumbent.device)[:, None]
    points = torch.where(is_varied, levels[..., None], incumbent).flatten(0, 1)
    return sample_utilities(points).reshape(*levels.shape, -1)


def _normalize_curves(curves: Tensor) -> tuple[Tensor, Tensor]:
    """Return the range (k, s) and values (k, n, s) of curves, divided by the sum of the ranges."""
    values = curves - curves.amin(1, keepdim=True)
    ranges = values.amax(1) + MIN_UTILITY_RANGE
    return ranges / ranges.sum(0), values / ranges.sum(0)


def _select_step_levels(
    candidates: Candidates, incumbent: Tensor, peak_levels: Tensor, step: float
) -> Tensor:
    """Return a worse and a better level (k, 2) of each feature, `step` apart near `incumbent`."""
    targets = incumbent.new_tensor([objective.target for objective in candidates.objectives])
    targets = candidates.normalizer.normalize(targets)
    step_levels = []
    for objective, level, peak_level, target in zip(
        candidates.objectives, incumbent, peak_levels, targets, strict=True
    ):
        ideal = float({Goal.TARGET: target, Goal.UNDIRECTED: peak_level}.get(objective.goal, 1.0))
        lower = float((level - step / 2).clamp(0, 1 - step))
        # The step does not cross the ideal level, and approaches it from a side where it fits.
        if ideal > 1 - step or (level <= ideal and ideal >= step):
            upper = min(lower + step, ideal)
            step_levels.append([upper - step, upper])
        else:
            lower = max(lower, ideal)
            step_levels.append([lower + step, lower])
    return incumbent.new_tensor(step_levels)


def _estimate_exchange_rate(
    slopes: Tensor, has_known_sign: Tensor, config: ExplanationConfig
) -> Estimate | None:
    """Return the ratio of an objective's slope to the currency's, from samples (2, s) of both.

    A sample is rejected if a slope that `has_known_sign` (2,) is negative. In the other
    samples, a nonpositive slope of the currency gives an infinite rate.
    """
    is_accepted = (
        (slopes > -MIN_UTILITY_RANGE * slopes.abs().max()) | ~has_known_sign[:, None]
    ).all(0)
    if (slopes[1] <= 0).double().mean() > config.max_nonpositive_fraction:
        return None
    if is_accepted.sum() < config.min_rate_sample_count:
        return None
    slope, currency_slope = slopes[:, is_accepted]
    rates = torch.where(currency_slope > 0, slope.clamp(min=0) / currency_slope, torch.inf)
    (estimate,) = _summarize_samples(rates[None], config.tail_probability)
    return estimate if estimate.high < torch.inf else None


def _summarize_samples(
    samples: Tensor, tail_probability: float, scale: float = 1.0
) -> tuple[Estimate, ...]:
    """Return `scale` times the median of each row of `samples` (n, s), within its interval.

    The bounds are order statistics, which allow infinite samples.
    """
    samples = samples.sort().values
    tail_count = round(samples.shape[1] * tail_probability)
    low, high = samples[:, tail_count], samples[:, -1 - tail_count]
    value = (scale * samples[:, (samples.shape[1] - 1) // 2]).clamp(low, high)
    return tuple(Estimate(*row) for row in torch.stack([value, low, high], 1).tolist())
