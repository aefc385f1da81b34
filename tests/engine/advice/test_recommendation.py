"""Menus and stopping advice, for one person and for a group."""

import pytest
import torch

from steelyard_engine.advice import AdviceConfig, GroupAggregation, advise
from steelyard_engine.preference import fit, recommend
from tests.engine.preference.elicitation import (
    fit_maximized,
    make_pareto_front,
    parametrize_priors,
    run_elicitation,
    sample_reference_utilities,
)


def normalize_by_median(utilities):
    median = utilities.median(-1, keepdim=True).values
    return (utilities - median) / (utilities.amax(-1, keepdim=True) - median)


def fit_opposed_people(features, query_count):
    return [
        run_elicitation(features, features @ features.new_tensor(weights), query_count).posterior
        for weights in ([1, 0.1], [0.1, 1])
    ]


@pytest.mark.parametrize("query_count", [0, 5])
def test_regret_statistics_match_monte_carlo(query_count):
    features = make_pareto_front(25, 4)
    posterior = run_elicitation(features, features.prod(1), query_count).posterior
    actual = advise([posterior], 5)
    assert actual.rows == recommend(posterior, 5)
    samples = sample_reference_utilities(posterior, features, 20_000)
    utilities = normalize_by_median(samples)[:, actual.rows]
    signal = posterior.diagnostics.signal_probability
    for index in range(5):
        regret = 1 - utilities[:, : index + 1].amax(1)
        confidence = (regret <= 0.05).double().mean().item()
        confidence = signal * confidence + (1 - signal) * (index + 1) / len(features)
        assert actual.expected_regret[index] == pytest.approx(
            regret.mean().item(), rel=0.1, abs=0.005
        )
        assert actual.confidence[index] == pytest.approx(confidence, abs=0.05)
    probability_best = (utilities == 1).double().mean(0)
    torch.testing.assert_close(actual.probability_best, probability_best, atol=0.05, rtol=0)
    satisfaction = normalize_by_median(posterior.predict_mean(features))[actual.rows]
    torch.testing.assert_close(actual.satisfaction[0], satisfaction, atol=1e-4, rtol=0)


@parametrize_priors
@pytest.mark.parametrize("row_count", [1, 2, 7])
@pytest.mark.parametrize("person_count", [1, 2])
def test_menu_of_all_rows_has_zero_regret(config, row_count, person_count):
    posterior = fit_maximized(make_pareto_front(row_count, 3), config=config)
    recommendation = advise([posterior] * person_count, 32)
    assert sorted(recommendation.rows) == list(range(row_count))
    assert (recommendation.expected_regret[-1], recommendation.confidence[-1]) == (0, 1)
    assert recommendation.probability_best.sum() == pytest.approx(1)
    assert recommendation.satisfaction.isfinite().all()


def test_answers_raise_confidence_to_stopping_threshold():
    features = make_pareto_front(150, 3)
    utilities = features.prod(1)
    initial, final = (
        advise([run_elicitation(features, utilities, query_count).posterior], 4)
        for query_count in (0, 16)
    )
    assert initial.confidence[-1] < 0.9 <= final.confidence[-1]
    assert normalize_by_median(utilities)[final.rows].max() >= 0.95


@pytest.mark.parametrize(
    ("aggregation", "aggregate"),
    [(GroupAggregation.MEAN, torch.mean), (GroupAggregation.WORST_OFF, torch.amin)],
)
def test_group_menu_matches_brute_force(aggregation, aggregate):
    features = make_pareto_front(25, 2)
    posteriors = fit_opposed_people(features, 3)
    actual = advise(posteriors, 3, aggregation)
    means = torch.stack([posterior.predict_mean(features) for posterior in posteriors])
    satisfaction = normalize_by_median(means)
    assert actual.rows[0] == aggregate(satisfaction, 0).argmax()
    torch.testing.assert_close(actual.satisfaction, satisfaction[:, actual.rows], atol=1e-4, rtol=0)

    samples = [
        sample_reference_utilities(posterior, features, AdviceConfig().group_sample_count)
        for posterior in posteriors
    ]
    welfare = aggregate(normalize_by_median(torch.stack(samples)), 0)
    gains = (welfare - welfare[:, actual.rows[:1]]).clamp(min=0).mean(0)
    assert gains[actual.rows[1]] > 0.85 * gains.max()
    regret = welfare.amax(1) - welfare[:, actual.rows].amax(1)
    assert actual.expected_regret[-1] == pytest.approx(regret.mean().item(), rel=0.2, abs=0.003)
    assert advise(posteriors, 2, aggregation).rows == actual.rows[:2]


def test_worst_off_aggregation_finds_compromise_in_large_table():
    features = make_pareto_front(3000, 2)
    recommendation = advise(fit_opposed_people(features, 8), 1, GroupAggregation.WORST_OFF)
    assert features[recommendation.rows[0]].min() > 0.55
    assert recommendation.satisfaction.diff(dim=0).abs() < 0.1


def test_invalid_arguments_are_rejected():
    first, second = (fit_maximized(make_pareto_front(row_count, 2)) for row_count in (4, 5))
    with pytest.raises(ValueError, match="different candidates"):
        advise([first, second], 2)
    with pytest.raises(ValueError, match="at least one posterior"):
        advise([], 2)
    with pytest.raises(ValueError, match="1 to 32"):
        advise([first, first], 33)


def test_unexplored_outcomes_add_their_regret():
    features = make_pareto_front(20, 2)
    posterior = run_elicitation(features, features.sum(1), 10).posterior
    known = advise([posterior], 20)
    undefined = torch.full_like(features[:3], torch.nan)
    worse, mixed = (
        advise([posterior], 20, unexplored_outcomes=torch.stack(draws))
        for draws in ([0.5 * features[:3], undefined], [torch.full_like(undefined, 0.9), undefined])
    )
    assert known.confidence[-1] == 1
    assert worse.confidence[-1] > 0.97
    assert mixed.confidence[-1] == pytest.approx(0.5, abs=0.05)
    rows = torch.cat([features, torch.full_like(features[:1], 0.9)])
    samples = sample_reference_utilities(posterior, rows, 1024)
    median, best = samples[:, :-1].median(1).values, samples.amax(1)
    expected = ((best - samples[:, :-1].amax(1)) / (best - median)).mean() / 2
    assert float(mixed.exploration_regret[-1]) == pytest.approx(float(expected), rel=0.1)
    assert mixed.preference_regret[-1] == 0


@pytest.mark.parametrize("seed", range(3))
def test_person_who_always_picks_one_side_is_never_told_to_stop(seed):
    features = make_pareto_front(100, 2)
    elicitation = run_elicitation(
        features, features[:, 0], 15, seed=seed, choose_option=lambda *_: 1
    )
    assert not elicitation.posterior.diagnostics.has_signal
    for count in range(0, 16, 3):
        posterior = fit(elicitation.candidates, elicitation.answers[:count])
        assert advise([posterior], 4).confidence[-1] < 0.9
