"""Duplicates, units, outliers, constant columns and large tables."""

import pytest
import torch

from steelyard_engine.objectives import Goal, Objective
from steelyard_engine.preference import Answer, approximate_eubo, ask, fit, gather, recommend
from tests.engine.preference.elicitation import (
    DEFAULT_CONFIG,
    MAXIMIZE,
    MINIMIZE,
    MONOTONIC_PAPER_CONFIG,
    compute_log_utility,
    compute_regret,
    fit_maximized,
    make_pareto_front,
    parametrize_priors,
    predict_at_features,
    run_elicitation,
)


@parametrize_priors
def test_duplicate_rows_are_never_paired_and_answers_about_them_are_tolerated(config):
    features = make_pareto_front(4, 2)
    features = torch.cat([features, features, features + torch.tensor([1e-12, -1e-12])])
    elicitation = run_elicitation(features, compute_log_utility(features), 20, config=config)
    assert elicitation.pairs
    assert all(first % 4 != second % 4 for first, second in elicitation.pairs)
    duplicate_answers = [Answer(features[[0, 4]], 0), Answer(features[[0, 8]], 1)]
    posterior = fit(elicitation.candidates, elicitation.answers + duplicate_answers)
    distribution = predict_at_features(posterior, features)
    assert approximate_eubo(distribution, distribution).isfinite().all()
    assert sorted(row % 4 for row in recommend(posterior, 12)) == [0, 1, 2, 3]


def test_designs_within_resolution_are_never_paired():
    features, objectives = make_pareto_front(300, 2), [Objective(Goal.MAXIMIZE, resolution=0.1)] * 2
    utilities = compute_log_utility(features)
    elicitation = run_elicitation(features, utilities, 20, objectives)
    assert all((answer.options.diff(dim=0).abs() > 0.099).any() for answer in elicitation.answers)
    assert compute_regret(elicitation.posterior, utilities) < 0.1


@parametrize_priors
@pytest.mark.parametrize("rows", [[[1, 2]], [[1, 2], [1, 3], [5, 2]], [[1], [3], [2]]])
def test_single_candidate_is_recommended_without_query(rows, config):
    features = torch.tensor(rows, dtype=torch.float64)
    posterior = fit(gather(features, [MINIMIZE] * len(rows[0]), 0, config), [])
    assert ask(posterior) is None
    assert recommend(posterior, 5) == [0]


@pytest.mark.parametrize("column_range", [0, 9e-4])
def test_nearly_constant_column_has_little_effect(column_range):
    front = make_pareto_front(200, 3)
    column = 2 + column_range * torch.rand(200, 1, dtype=torch.float64)
    features, utilities = torch.cat([front, column], 1), compute_log_utility(front)
    posterior = run_elicitation(features, utilities, 10).posterior
    assert compute_regret(posterior, utilities) < 0.05
    extremes = torch.cat([front[:1].expand(2, 3), torch.stack(column.aminmax())[:, None]], 1)
    effect = posterior.predict_mean(extremes).diff().abs()
    assert effect < 0.05 * posterior.predict_mean(features).std()


@pytest.mark.parametrize(
    ("row_count", "config"),
    [(60, DEFAULT_CONFIG), (1500, DEFAULT_CONFIG), (60, MONOTONIC_PAPER_CONFIG)],
)
def test_results_are_invariant_to_units_signs_and_row_order(row_count, config):
    features, order = make_pareto_front(row_count, 3), torch.randperm(row_count)
    utilities, query_count = compute_log_utility(features), 3 if config.monotonicity else 6
    expected = run_elicitation(features, utilities, query_count, config=config)
    converted = (features * features.new_tensor([1e8, -1, 3e-7]))[order]
    actual = run_elicitation(
        converted, utilities[order], query_count, [MAXIMIZE, MINIMIZE, MAXIMIZE], config=config
    )
    assert order[torch.tensor(actual.pairs)].tolist() == expected.pairs
    assert order[recommend(actual.posterior, 8)].tolist() == recommend(expected.posterior, 8)


def test_outlier_does_not_compress_other_rows():
    features = torch.cat([make_pareto_front(100, 2), torch.tensor([[-1e4, 1.01]])])
    utilities = compute_log_utility(features.clamp(min=0)) + features[:, 0].clamp(max=0)
    elicitation = run_elicitation(features, utilities, 8)
    assert sum(100 in pair for pair in elicitation.pairs) <= 1
    assert compute_regret(elicitation.posterior, utilities) < 0.01


def test_zero_inflated_heavy_tailed_column_keeps_its_effect():
    front = make_pareto_front(200, 2)
    cost = (2.5 * torch.randn(200, dtype=torch.float64)).exp() * (torch.rand(200) < 0.3)
    features = torch.cat([front * (1 + 0.05 * cost.log1p()[:, None]), -cost[:, None]], 1)
    utilities = compute_log_utility(features[:, :2]) - 0.5 * cost.log1p()
    elicitation = run_elicitation(features, utilities, 12)
    median_row = features[cost == cost[cost > 0].median()]
    assert elicitation.candidates.normalizer.normalize(median_row)[0, 2] < 0.98
    assert compute_regret(elicitation.posterior, utilities) < 0.03


def test_shortlist_of_large_table_is_small_and_contains_top_row():
    features = make_pareto_front(30_000, 6)
    posterior = run_elicitation(features, (features + 0.1).log() @ features[0], 10).posterior
    assert len(posterior.shortlist[0]) < 1000
    means = posterior.predict_mean(features)
    assert (means > means[recommend(posterior, 1)]).sum() < 3


def test_malformed_features_are_rejected():
    features = make_pareto_front(5, 3)
    with pytest.raises(ValueError, match="at least one row"):
        fit_maximized(features[:0])
    with pytest.raises(ValueError, match="features must be finite"):
        fit_maximized(features / 0)
    with pytest.raises(ValueError, match="3 features, got 2"):
        fit_maximized(features, [Answer(features[:2, :2], 0)])
    with pytest.raises(ValueError, match="answers must be finite"):
        fit_maximized(features, [Answer(features[:2] / 0, 0)])
