"""Menus for one person or a group, with the posterior distribution of their regret."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor

from steelyard_engine.advice.config import DEFAULT_ADVICE_CONFIG, AdviceConfig
from steelyard_engine.advice.scenarios import ScenarioOutcomes, ScenarioUtility
from steelyard_engine.advice.utility_samples import (
    GroupAggregation,
    normalize_utilities,
    sample_centered_utilities,
)
from steelyard_engine.numerics.sampling import create_generator
from steelyard_engine.preference import UtilityPosterior, UtilitySamples, recommend
from steelyard_engine.preference.menus import select_menu

# Designs whose normalized regret is at most this share the probability of being the best.
_TIE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Recommendation:
    """A menu of `rows`. Entry i of a regret or of `confidence` is for `rows[: i + 1]`.

    `confidence` is the probability that the answers are not random, and that the normalized regret
    is within the tolerance. `expected_regret` is `preference_regret`, against the best design so
    far, plus `exploration_regret`, from designs that have not been evaluated. `satisfaction`
    (people, rows) is the posterior mean utility, normalized to 1 at a person's best design and 0
    at their median design.
    """

    rows: list[int]
    probability_best: Tensor
    preference_regret: Tensor
    exploration_regret: Tensor
    confidence: Tensor
    satisfaction: Tensor

    @property
    def expected_regret(self) -> Tensor:
        """The expected normalized regret against the best of all designs."""
        return self.preference_regret + self.exploration_regret


@torch.inference_mode()
def advise(
    posteriors: Sequence[UtilityPosterior],
    size: int,
    aggregation: GroupAggregation = GroupAggregation.MEAN,
    scenario_outcomes: ScenarioOutcomes | None = None,
    config: AdviceConfig = DEFAULT_ADVICE_CONFIG,
    unexplored_outcomes: Tensor | None = None,
) -> Recommendation:
    """Return the nested menu of up to `size` rows, given one posterior per person.

    `unexplored_outcomes` (D, R, k) holds, for each of D draws of a surrogate, the outcomes of R
    promising designs that have not been evaluated. They are NaN in a draw that has none.
    """
    if not posteriors:
        raise ValueError("posteriors must hold at least one posterior, got none.")
    for index, posterior in enumerate(posteriors):
        if not torch.equal(posterior.candidates.rows, posteriors[0].candidates.rows):
            raise ValueError(
                f"posteriors[{index}] and posteriors[0] have different candidates: "
                "fit all posteriors to the same candidates."
            )
    if scenario_outcomes is None:
        rows, utilities = _sample_candidate_utilities(posteriors, aggregation, config)
    else:
        rows, utilities = _sample_scenario_utilities(
            posteriors, aggregation, scenario_outcomes, config
        )
    welfare = _compute_welfare(utilities, aggregation)
    if len(posteriors) == 1 and scenario_outcomes is None:
        # Selecting on independent samples keeps the regret estimate unbiased.
        menu = [rows.tolist().index(row) for row in recommend(posteriors[0], size)]
    else:
        menu = select_menu(welfare.mean, lambda: welfare.samples, size)
    regrets = welfare.samples.amax(0) - welfare.samples
    menu_regrets, is_best = regrets[menu].cummin(0).values, regrets <= _TIE_TOLERANCE
    exploration_regrets = torch.zeros_like(regrets[0])
    if unexplored_outcomes is not None:
        exploration_regrets = _sample_exploration_regrets(
            posteriors, aggregation, unexplored_outcomes, regrets.shape[1], config
        )
    # A better design widens the range that regret is a fraction of.
    menu_regrets = menu_regrets * (1 - exploration_regrets).clamp(min=0)
    is_within = menu_regrets + exploration_regrets <= config.regret_tolerance
    # If the answers are random, no design is more likely to be the best than another.
    sizes = torch.arange(1, len(menu) + 1).to(regrets)
    random_confidence = (
        sizes / len(rows) * (exploration_regrets <= config.regret_tolerance).double().mean()
    )
    signal = fmean(posterior.diagnostics.signal_probability for posterior in posteriors)
    return Recommendation(
        rows=rows[menu].tolist(),
        probability_best=(is_best[menu].to(regrets) / is_best.sum(0)).mean(1),
        preference_regret=menu_regrets.mean(1),
        exploration_regret=exploration_regrets.mean().expand(len(menu)),
        confidence=random_confidence.lerp(is_within.to(regrets).mean(1), signal),
        satisfaction=torch.stack([normalize_utilities(mean)[menu] for mean, _ in utilities]),
    )


def _compute_welfare(
    utilities: Sequence[UtilitySamples], aggregation: GroupAggregation
) -> UtilitySamples:
    means, samples = ([*map(normalize_utilities, items)] for items in zip(*utilities, strict=True))
    return UtilitySamples(
        aggregation.aggregate_utilities(means), aggregation.aggregate_utilities(samples)
    )


def _sample_exploration_regrets(
    posteriors: Sequence[UtilityPosterior],
    aggregation: GroupAggregation,
    outcomes: Tensor,
    sample_count: int,
    config: AdviceConfig,
) -> Tensor:
    """Return samples (s,) of the normalized welfare that the best of `outcomes` (D, R, k) adds."""
    candidates = posteriors[0].candidates
    known_points = candidates.points[_select_group_shortlist(posteriors, aggregation, config)]
    drawn_points = candidates.normalizer.normalize(outcomes.flatten(0, 1))
    is_defined = drawn_points.isfinite().all(1, keepdim=True)
    points = torch.cat([known_points, drawn_points.where(is_defined, known_points[0])])
    normalized = []
    for person_index, posterior in enumerate(posteriors):
        generator = create_generator(candidates.seed, "exploration", person_index)
        distribution = posterior.predict_joint(points)
        samples = sample_centered_utilities(
            posterior, distribution, sample_count, generator
        ).samples
        # Each sample of the utility meets one draw of the surrogate.
        columns = torch.arange(sample_count, device=samples.device)
        drawn = samples[len(known_points) :].unflatten(0, outcomes.shape[:2])
        drawn = drawn[columns % len(outcomes), :, columns].T
        normalized.append(normalize_utilities(torch.cat([samples[: len(known_points)], drawn])))
    welfare = aggregation.aggregate_utilities(normalized)
    return welfare.amax(0) - welfare[: len(known_points)].amax(0)


def _sample_candidate_utilities(
    posteriors: Sequence[UtilityPosterior], aggregation: GroupAggregation, config: AdviceConfig
) -> tuple[Tensor, list[UtilitySamples]]:
    """Return the shortlisted rows, and each person's median-centered utilities of them."""
    candidates = posteriors[0].candidates
    if len(posteriors) == 1:
        indices, shortlist = posteriors[0].shortlist
        distributions = [shortlist]
    else:
        indices = _select_group_shortlist(posteriors, aggregation, config)
        points = candidates.points[indices]
        distributions = [posterior.predict_joint(points) for posterior in posteriors]
    sample_count = config.sample_count if len(posteriors) == 1 else config.group_sample_count
    utilities = [
        sample_centered_utilities(
            posterior,
            distribution,
            sample_count,
            create_generator(candidates.seed, "advice", index),
        )
        for index, (posterior, distribution) in enumerate(
            zip(posteriors, distributions, strict=True)
        )
    ]
    return candidates.rows[indices], utilities


def _select_group_shortlist(
    posteriors: Sequence[UtilityPosterior], aggregation: GroupAggregation, config: AdviceConfig
) -> Tensor:
    """Return the indices of the core set, each person's best, and the group's best's neighbors."""
    candidates = posteriors[0].candidates
    if len(candidates.core_indices) == len(candidates.points):
        return candidates.core_indices
    personal_bests = [
        indices[shortlist.mean.topk(config.personal_best_count).indices]
        for indices, shortlist in (posterior.shortlist for posterior in posteriors)
    ]
    indices = torch.cat([candidates.core_indices, *personal_bests])
    points = candidates.points[indices]
    centered_means = [
        posterior.predict_joint(points).mean
        - posterior.predict_joint(candidates.reference_points).mean.median()
        for posterior in posteriors
    ]
    welfare = aggregation.aggregate_utilities([*map(normalize_utilities, centered_means)])
    neighbor_indices = candidates.find_incumbent_neighbors(points, welfare)
    shortlist_indices: Tensor = torch.unique(torch.cat([indices, neighbor_indices]))
    return shortlist_indices


def _sample_scenario_utilities(
    posteriors: Sequence[UtilityPosterior],
    aggregation: GroupAggregation,
    scenario_outcomes: ScenarioOutcomes,
    config: AdviceConfig,
) -> tuple[Tensor, list[UtilitySamples]]:
    """Return the finalist rows, and each person's median-centered utilities of them.

    The eligible rows are screened in stages of increasing accuracy and cost.
    """
    rows, weights = scenario_outcomes.eligible_rows, scenario_outcomes.weights
    if rows is None:
        rows = posteriors[0].candidates.rows
    if not len(rows):
        raise ValueError("eligible_rows must hold at least one row, got none.")
    outcomes = scenario_outcomes.get_outcomes(rows)
    evaluators = [
        ScenarioUtility.from_outcomes(
            posterior, outcomes, weights, scenario_outcomes.risk_level, config, person_index
        )
        for person_index, posterior in enumerate(posteriors)
    ]
    finalist_count = max(config.min_finalist_count, config.outcome_budget // len(weights))
    stages = [
        (ScenarioUtility.estimate_coarse, config.coarse_retention_factor * finalist_count),
        (ScenarioUtility.estimate_with_exact_mean, finalist_count),
    ]
    indices = evaluators[0].find_nondominated_designs()
    for estimate_utilities, retained_count in stages:
        if len(indices) > retained_count:
            utilities = [estimate_utilities(evaluator, indices) for evaluator in evaluators]
            indices = indices[_screen_designs(utilities, aggregation, retained_count)]
    return rows[indices], [evaluator.sample_utilities(indices) for evaluator in evaluators]


def _screen_designs(
    utilities: Sequence[UtilitySamples], aggregation: GroupAggregation, retained_count: int
) -> Tensor:
    """Return the indices of the designs with the best means, then of those most often the best."""
    welfare = _compute_welfare(utilities, aggregation)
    regrets = welfare.samples.amax(0) - welfare.samples
    priority = (regrets <= _TIE_TOLERANCE).sum(1) - regrets.amin(1)
    priority[welfare.mean.topk(retained_count // 4).indices] = torch.inf
    priority[torch.stack([mean.argmax() for mean, _ in utilities])] = torch.inf
    return priority.argsort(descending=True, stable=True)[:retained_count]
