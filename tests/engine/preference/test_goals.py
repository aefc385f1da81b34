"""Targets, undirected features and stated weights."""

import pytest
import torch

from steelyard_engine.objectives import Goal, Objective
from steelyard_engine.preference import (
    ExchangeRate,
    PreferenceConfig,
    fit,
    gather,
    predict_choice_probabilities,
    recommend,
)
from tests.engine.preference.elicitation import (
    MAXIMIZE,
    compute_regret,
    fit_maximized,
    make_pareto_front,
    run_elicitation,
)

UNDIRECTED = Objective(Goal.UNDIRECTED)


def test_dominated_rows_are_kept_if_an_objective_has_no_direction():
    features = torch.tensor([[1, 1], [2, 2], [3, 0]], dtype=torch.float64)
    assert sorted(gather(features, [MAXIMIZE, MAXIMIZE], 0).rows.tolist()) == [1, 2]
    assert sorted(gather(features, [MAXIMIZE, UNDIRECTED], 0).rows.tolist()) == [0, 1, 2]


def test_prior_recommends_row_nearest_to_target():
    features = torch.arange(15, 30, dtype=torch.float64)[:, None]
    posterior = fit(gather(features, [Objective(Goal.TARGET, target=21)], 0), [])
    assert features[recommend(posterior, 1)].item() == 21


@pytest.mark.parametrize(("penalized_sign", "expected"), [(1, 18), (-1, 24)])
def test_asymmetry_around_target_is_learned(penalized_sign, expected):
    features = torch.tensor([[15], [18], [24], [27]], dtype=torch.float64)
    deviation = features[:, 0] - 21
    utilities = -deviation.abs() - 0.7 * penalized_sign * deviation
    elicitation = run_elicitation(features, utilities, 3, [Objective(Goal.TARGET, target=21)])
    assert features[recommend(elicitation.posterior, 1)].item() == expected


@pytest.mark.parametrize(
    ("feature_count", "query_count", "max_rank"), [(1, 12, 15), (4, 20, 3), (120, 30, 30)]
)
def test_ideal_point_of_undirected_features_is_learned(feature_count, query_count, max_rank):
    features = torch.rand(300, feature_count, dtype=torch.float64)
    utilities = -(features - torch.rand(feature_count))[:, :6].square().sum(1)
    elicitation = run_elicitation(features, utilities, query_count, [UNDIRECTED] * feature_count)
    assert (utilities > utilities[recommend(elicitation.posterior, 1)]).sum() < max_rank


def test_answers_override_wrong_direction():
    features = make_pareto_front(100, 3)
    utilities = -features.sum(1) - features[:, 0]
    posterior = run_elicitation(features, utilities, 25).posterior
    assert (utilities > utilities[recommend(posterior, 1)]).sum() < 3


@pytest.mark.parametrize("column", range(3))
def test_prior_menu_follows_stated_weights(column):
    features = make_pareto_front(300, 3)
    objectives = [Objective(Goal.MAXIMIZE, weight=6 if j == column else 1) for j in range(3)]
    menu = recommend(fit(gather(features, objectives, 0), []), 3)
    assert features[menu[0], column] > 0.8
    assert (features[menu[:2]].argmax(1) == column).all()


def test_zero_weight_removes_objective():
    features = make_pareto_front(50, 2)
    objectives = [Objective(Goal.MAXIMIZE, weight=weight) for weight in (0, 1)]
    assert features[recommend(fit(gather(features, objectives, 0), []), 1), 1] > 0.99


def test_prior_mean_increases_in_every_maximized_objective():
    features = make_pareto_front(50, 4)
    posterior = fit_maximized(features)
    for step in 0.05 * torch.eye(4):
        assert (posterior.predict_mean(features + step) > posterior.predict_mean(features)).all()


@pytest.mark.parametrize("rate", [20, 100, 400])
def test_stated_exchange_rate_sets_prior_menu_in_user_units(rate):
    features = make_pareto_front(300, 2) * torch.tensor([1000, 10])
    config = PreferenceConfig(exchange_rates=(ExchangeRate(1, 0, rate),))
    utilities = features @ features.new_tensor([1, rate])
    assert compute_regret(fit(gather(features, [MAXIMIZE] * 2, 0, config), []), utilities) < 0.03


def test_chained_exchange_rates_set_choice_probabilities():
    features = make_pareto_front(100, 3)
    config = PreferenceConfig(exchange_rates=(ExchangeRate(0, 1, 2), ExchangeRate(1, 2, 2)))
    posterior = fit(gather(features, [MAXIMIZE] * 3, 0, config), [])

    def predict_first_probability(compensation):
        options = features.new_tensor([[0.5, 0.5, 0.1], [0.4, 0.5, 0.1 + compensation]])
        return float(predict_choice_probabilities(posterior, options)[0])

    assert predict_first_probability(0.15) > 0.75
    assert predict_first_probability(0.4) == pytest.approx(0.5, abs=0.08)
    assert predict_first_probability(0.8) < 0.25


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 2)], ids=str)
def test_importance_order_sets_prior_mean(order):
    features = torch.eye(3, dtype=torch.float64)
    posterior = fit(
        gather(features, [MAXIMIZE] * 3, 0, PreferenceConfig(importance_order=order)), []
    )
    assert (posterior.predict_mean(features)[list(order)].diff() < -0.2).all()


def test_answers_override_wrong_statements():
    features = make_pareto_front(200, 3)
    utilities = features @ features.new_tensor([0.1, 0.3, 1])
    config = PreferenceConfig(exchange_rates=(ExchangeRate(0, 2, 10),), importance_order=(0, 1))
    posterior = run_elicitation(features, utilities, 15, config=config).posterior
    assert compute_regret(posterior, utilities) < 0.05


@pytest.mark.parametrize("threshold", [0.3, 0.55, 0.8])
def test_hard_threshold_is_learned(threshold):
    features = make_pareto_front(200, 3)
    utilities = features[:, 0] + 0.2 * features[:, 2] - 2.0 * (features[:, 1] < threshold)
    assert compute_regret(run_elicitation(features, utilities, 25).posterior, utilities) < 0.05
