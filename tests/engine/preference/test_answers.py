"""The validation of answers, and their effect on the posterior and its diagnostics."""

import random

import pytest
import torch

from steelyard_engine.preference import Answer, recommend
from tests.engine.preference.elicitation import (
    compute_log_utility,
    compute_regret,
    fit_maximized,
    make_pareto_front,
    parametrize_priors,
    run_elicitation,
)


@pytest.mark.parametrize(
    ("option_count", "response", "message"),
    [
        (5, {"best": 0}, "2 to 4 options"),
        (3, {"best": 3}, "0 to 2, got 3"),
        (3, {"ranking": (0, 1)}, "permutation"),
        (3, {"ranking": (0, 1, 1)}, "permutation"),
        (3, {"best": 0, "same": True}, "at most one"),
    ],
)
def test_malformed_answer_is_rejected(option_count, response, message):
    with pytest.raises(ValueError, match=message):
        Answer(make_pareto_front(option_count, 2), **response)


def test_ranking_of_two_equals_choice_and_skips_are_ignored():
    features = make_pareto_front(40, 3)
    expected = fit_maximized(features, [Answer(features[:2], 1)]).predict_mean(features)
    answers = [Answer(features[4:8]), Answer(features[:2], ranking=[1, 0]), Answer(features[2:4])]
    assert torch.equal(fit_maximized(features, answers).predict_mean(features), expected)


@parametrize_priors
@pytest.mark.parametrize("ranking", [(3, 0, 2, 1), (1, 2, 0, 3)], ids=str)
def test_posterior_mean_follows_ranking(config, ranking):
    features = torch.eye(4, dtype=torch.float64)
    posterior = fit_maximized(features, [Answer(features, ranking=ranking)], config)
    assert tuple(posterior.predict_mean(features).argsort(descending=True).tolist()) == ranking


def test_tie_equalizes_utilities_and_is_not_an_error():
    features = make_pareto_front(40, 3)
    prior_mean = fit_maximized(features).predict_mean(features)
    rows = prior_mean.argsort()[[-1, 20]]
    posterior = fit_maximized(features, [Answer(features[rows], same=True)])
    mean = posterior.predict_mean(features)
    assert mean[rows].diff().abs() < 0.5 * prior_mean[rows].diff().abs()
    assert posterior.diagnostics.error_rate == 0
    assert not posterior.diagnostics.is_inconsistent


@parametrize_priors
def test_row_that_wins_forty_comparisons_is_recommended(config):
    features = make_pareto_front(41, 3)
    answers = [Answer(features[[0, row]], 0) for row in range(1, 41)]
    posterior = fit_maximized(features, answers, config)
    assert len(posterior.comparisons) == 40
    assert posterior.predict_mean(features).argmax() == 0
    assert recommend(posterior, 1) == [0]
    assert not posterior.diagnostics.is_inconsistent


@parametrize_priors
def test_preference_cycle_is_inconsistent(config):
    features = torch.eye(3, dtype=torch.float64)
    chain = [Answer(features[[0, 1]], 0), Answer(features[[1, 2]], 0)]
    cyclic, transitive = (
        fit_maximized(features, [*chain, Answer(features[[0, 2]], best)], config) for best in (1, 0)
    )
    assert cyclic.diagnostics.is_inconsistent
    assert not transitive.diagnostics.is_inconsistent
    assert cyclic.diagnostics.error_rate > transitive.diagnostics.error_rate
    assert sorted(recommend(cyclic, 3)) == [0, 1, 2]


def test_random_answers_are_usually_inconsistent_but_one_error_is_not():
    features, rng = make_pareto_front(150, 4), random.Random(0)
    utilities, inconsistent_count = compute_log_utility(features), 0
    for seed in range(3):
        random_posterior = run_elicitation(
            features, utilities, 30, seed=seed, choose_option=lambda *_: rng.randrange(2)
        ).posterior
        one_error_posterior = run_elicitation(
            features,
            utilities,
            20,
            seed=seed,
            choose_option=lambda index, best: best ^ (index == 4),
        ).posterior
        assert not one_error_posterior.diagnostics.is_inconsistent
        assert random_posterior.diagnostics.error_rate > one_error_posterior.diagnostics.error_rate
        assert len(recommend(random_posterior, 4)) == 4
        inconsistent_count += random_posterior.diagnostics.is_inconsistent
    assert inconsistent_count >= 2


def test_error_rate_of_many_noisy_answers_is_recovered():
    features = make_pareto_front(200, 3)
    utilities = 8 * features @ features.new_tensor([1, 0.5, 0.2])
    pairs = torch.randint(200, (400, 2))
    choices = utilities[pairs].diff()[:, 0].sigmoid().bernoulli()
    answers = [Answer(features[pair], int(best)) for pair, best in zip(pairs, choices, strict=True)]
    expected = float((choices != utilities[pairs].argmax(1)).double().mean())
    posterior = fit_maximized(features, answers)
    assert posterior.diagnostics.error_rate == pytest.approx(expected, abs=0.06)
    assert compute_regret(posterior, utilities) < 0.2
