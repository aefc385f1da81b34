"""Importances, value curves, exchange rates and conflicting answers."""

from dataclasses import astuple

import pytest
import torch

from steelyard_engine.advice import (
    ExplanationConfig,
    GroupAggregation,
    attribute_difference,
    explain,
    explain_group,
)
from steelyard_engine.objectives import Goal, Objective
from steelyard_engine.preference import Answer, fit, gather
from tests.engine.preference.elicitation import (
    MAXIMIZE,
    MINIMIZE,
    PAPER_CONFIG,
    fit_maximized,
    make_pareto_front,
    run_elicitation,
    sample_reference_utilities,
)


def make_rankings(features, utilities, answer_count):
    queries = [torch.randperm(len(features))[:4] for _ in range(answer_count)]
    return [
        Answer(features[rows], ranking=(-utilities[rows]).argsort().tolist()) for rows in queries
    ]


def vary_column(outcomes, column, values):
    features = outcomes.repeat(len(values), 1)
    features[:, column] = features.new_tensor(values)
    return features


def test_rates_importances_and_curves_match_monte_carlo():
    features, config = make_pareto_front(60, 3) * torch.tensor([1, 100, 5]), ExplanationConfig()
    posterior = run_elicitation(features, features.prod(1), 10).posterior
    explanation = explain(posterior, 0)
    best, objectives = features[explanation.row], explanation.objectives
    assert explanation.row == posterior.predict_mean(features).argmax()

    steps = torch.cat([vary_column(best, j, objectives[j].step) for j in (0, 1)])
    samples = sample_reference_utilities(posterior, steps, 20_000)
    gains = samples.view(-1, 2, 2).diff()[..., 0]
    slopes = gains[(gains > -1e-9).all(1) & (gains[:, 0] > 0)] / (
        steps[[1, 3], [0, 1]] - steps[[0, 2], [0, 1]]
    )
    tail = config.tail_probability
    expected = (slopes[:, 1] / slopes[:, 0]).quantile(slopes.new_tensor([0.5, tail, 1 - tail]))
    assert astuple(objectives[1].exchange_rate) == pytest.approx(expected.tolist(), rel=0.3)

    profiles = torch.cat([vary_column(best, j, objectives[j].outcomes) for j in range(3)])
    samples = sample_reference_utilities(posterior, profiles, 20_000)
    curves = samples.view(20_000, 3, -1)
    curves = curves - curves.amin(-1, keepdim=True)
    curves /= curves.amax(-1).sum(1)[:, None, None]
    levels = curves.new_tensor([0.5, 0.05, 0.95])
    importances = curves.new_tensor([astuple(objective.importance) for objective in objectives])
    expected = curves.amax(-1).quantile(levels, 0)
    expected[0] /= expected[0].sum()
    torch.testing.assert_close(importances, expected.T, atol=0.03, rtol=0)
    bounds = curves.new_tensor(
        [[(point.low, point.high) for point in objective.curve] for objective in objectives]
    )
    torch.testing.assert_close(
        bounds, curves.quantile(levels[1:], 0).movedim(0, -1), atol=0.03, rtol=0
    )


def test_known_exchange_rate_is_recovered_in_user_units():
    features = -make_pareto_front(200, 2) * torch.tensor([4000, 1000]) + torch.tensor([9000, 3000])
    weights = features.new_tensor([-1, -4])
    off_front = features + torch.rand(200, 2) * torch.tensor([1500, 400])
    answers = make_rankings(off_front, off_front @ weights, 25)
    explanation = explain(fit(gather(features, [MINIMIZE] * 2, 0), answers), 0)
    cost, energy = explanation.objectives
    assert cost.exchange_rate is None
    assert energy.exchange_rate.value == pytest.approx(4, rel=0.3)
    assert 1 < energy.exchange_rate.low < 4 < energy.exchange_rate.high < 16
    assert energy.step[0] > energy.step[1]
    assert energy.curve[0].value > energy.curve[-1].value == pytest.approx(0, abs=0.01)
    assert (features @ weights > features[explanation.row] @ weights).sum() < 30


def test_explanation_converts_with_units_and_signs():
    features, factors = make_pareto_front(40, 2), torch.tensor([-1000, 0.5], dtype=torch.float64)
    utilities = features.prod(1)
    original = explain(run_elicitation(features, utilities, 8).posterior, 0).objectives[1]
    posterior = run_elicitation(features * factors, utilities, 8, [MINIMIZE, MAXIMIZE]).posterior
    converted = explain(posterior, 0).objectives[1]
    expected_rate = [2000 * value for value in astuple(original.exchange_rate)]
    assert astuple(converted.exchange_rate) == pytest.approx(expected_rate, rel=0.05)
    assert astuple(converted.importance) == pytest.approx(astuple(original.importance), abs=0.02)


def test_curves_peak_at_target_and_at_learned_ideal_point():
    features = torch.rand(300, 3, dtype=torch.float64) * 10
    utilities = features[:, 0] - 2 * (features[:, 1] - 3).abs() - 0.4 * (features[:, 2] - 7) ** 2
    objectives = [MAXIMIZE, Objective(Goal.TARGET, target=3), Objective(Goal.UNDIRECTED)]
    posterior = fit(gather(features, objectives, 0), make_rankings(features, utilities, 25))
    explanation = explain(posterior, 0)
    for objective, ideal in zip(explanation.objectives, (10, 3, 7), strict=True):
        values = torch.tensor([point.value for point in objective.curve])
        assert objective.outcomes[values.argmax()] == pytest.approx(ideal, abs=1)
        assert (values.min(), values.max()) == pytest.approx(
            (0, objective.importance.value), abs=0.05
        )
        assert abs(objective.step[0] - ideal) > abs(objective.step[1] - ideal)
    assert explanation.objectives[1].exchange_rate.value == pytest.approx(2, rel=0.6)


@pytest.mark.parametrize("row_count", [1, 20])
def test_uninformative_prior_gives_equal_importances_and_no_rates(row_count):
    posterior = fit_maximized(make_pareto_front(row_count, 2), config=PAPER_CONFIG)
    explanation = explain(posterior, 1)
    assert [objective.importance.value for objective in explanation.objectives] == pytest.approx(
        [0.5, 0.5], abs=0.03
    )
    assert [objective.exchange_rate for objective in explanation.objectives] == [None, None]
    assert explanation.conflicts == ()
    with pytest.raises(ValueError, match="0 to 1"):
        explain(posterior, 2)


@pytest.mark.parametrize("response", [{"best": 1}, {"ranking": (1, 0)}, {"same": True}], ids=str)
def test_conflict_is_reported_by_index_among_all_answers(response):
    features = make_pareto_front(60, 3)
    utilities = features @ features.new_tensor([1, 0.5, 0.2])
    answers = make_rankings(features, utilities, 10)
    assert explain(fit_maximized(features, answers), 0).conflicts == ()
    extremes = features[utilities.argsort()[[-1, 0]]]
    answers[4:4] = [Answer(features[:2]), Answer(extremes, **response)]
    assert explain(fit_maximized(features, answers), 0).conflicts[0] == 5


@pytest.mark.parametrize("seed", range(3))
def test_ignored_objective_is_reported_as_irrelevant(seed):
    features = make_pareto_front(150, 3)
    posterior = run_elicitation(features, features[:, :2].sum(1), 20, seed=seed).posterior
    *used, ignored = explain(posterior, 0).objectives
    assert ignored.importance.low < 0.01
    assert ignored.importance.value < 0.1
    assert ignored.irrelevance_probability > 0.5
    assert all(objective.irrelevance_probability < 0.05 for objective in used)


@pytest.mark.parametrize("seed", range(4))
def test_consistent_person_has_no_conflicts(seed):
    features = make_pareto_front(150, 4)
    utilities = features[:, 0] + 3 * features[:, 1].minimum(features[:, 2])
    diagnostics = run_elicitation(features, utilities, 12, seed=seed).posterior.diagnostics
    assert (diagnostics.conflicts, diagnostics.is_inconsistent) == ((), False)


def test_group_explanation_averages_normalized_weights():
    features = make_pareto_front(100, 3)
    weights = features.new_tensor([[1, 0.1, 0], [0.1, 1, 0]])
    posteriors = [
        fit_maximized(features, make_rankings(features, features @ w, 20)) for w in weights
    ]
    center = features.new_tensor([0.6, 0.6, 0.3])
    objectives = explain_group(posteriors, GroupAggregation.MEAN, center, 0)
    importances = [objective.importance.value for objective in objectives]
    assert importances == pytest.approx([0.5, 0.5, 0], abs=0.1)
    assert objectives[1].exchange_rate.value == pytest.approx(1, rel=0.35)


def test_difference_is_attributed_in_proportion_to_linear_utility():
    features = make_pareto_front(100, 3)
    weights, designs = (
        features.new_tensor([1, 0.5, 0.25]),
        features.new_tensor([[0.8, 0.3, 0.5], [0.3, 0.7, 0.5]]),
    )
    posterior = fit_maximized(features, make_rankings(features, features @ weights, 30))
    parts = attribute_difference([posterior], GroupAggregation.MEAN, designs)
    assert (parts / parts[0]).tolist() == pytest.approx([1, -0.4, 0], abs=0.1)
