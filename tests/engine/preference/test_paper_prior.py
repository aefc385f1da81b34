"""The variational GP of Huber et al., and its random and virtual comparisons."""

from dataclasses import replace

import pytest
import torch

from steelyard_engine.preference import Answer, PreferenceConfig, Prior, restore
from steelyard_engine.preference.likelihood import compute_expected_log_sigmoid, create_likelihood
from tests.engine.preference.elicitation import (
    MONOTONIC_PAPER_CONFIG,
    PAPER_CONFIG,
    compute_log_utility,
    fit_maximized,
    make_mixed_answers,
    make_pareto_front,
    parametrize_priors,
    run_elicitation,
)


@pytest.mark.parametrize(("random_query_count", "expected_count"), [(None, 6), (3, 3)])
def test_initial_queries_do_not_depend_on_answers(random_query_count, expected_count):
    features = make_pareto_front(100, 2)
    config = PreferenceConfig(Prior.PAPER, random_query_count=random_query_count)
    first, second = (
        run_elicitation(features, utilities, expected_count + 1, config=config).pairs
        for utilities in features.T
    )
    assert first[:expected_count] == second[:expected_count]
    assert first[expected_count] != second[expected_count]


def test_virtual_comparisons_make_mean_increasing():
    features = make_pareto_front(50, 3)
    posterior = fit_maximized(features, config=MONOTONIC_PAPER_CONFIG)
    assert (posterior.predict_mean(features + 0.1) > posterior.predict_mean(features)).all()
    assert not posterior.diagnostics.is_inconsistent


def test_factored_prediction_matches_gpytorch_model():
    # The nearly constant column has a relevance below 1.
    features = torch.cat([make_pareto_front(30, 3), 2 + 3e-3 * torch.rand(30, 1)], 1)
    posterior = fit_maximized(features, make_mixed_answers(features, 6), PAPER_CONFIG)
    points = posterior.candidates.points.clone()
    expected = posterior.model(points)
    torch.testing.assert_close(
        posterior.predict_moments(points),
        (expected.mean, expected.covariance_matrix),
        atol=1e-4,
        rtol=0,
    )


@pytest.mark.parametrize("answer_kind", ["consistent", "mixed"])
def test_trained_model_satisfies_variational_optimality_conditions(answer_kind):
    features = make_pareto_front(30, 3)
    answers = make_mixed_answers(features, 8)
    if answer_kind == "consistent":
        answers = run_elicitation(features, compute_log_utility(features), 15).answers
    posterior = fit_maximized(features, answers, PAPER_CONFIG)
    comparisons = posterior.comparisons
    contrasts = comparisons.compute_differences(torch.eye(2 * len(comparisons)).double())
    mean, covariance = posterior.predict_moments(comparisons.points)
    mean, variance = contrasts @ mean, (contrasts @ covariance @ contrasts.T).diagonal()
    prior = contrasts @ posterior.kernel(comparisons.points, comparisons.points) @ contrasts.T

    # One Newton step from the optimum of Opper and Archambeau (2009) returns to it.
    terms = create_likelihood(comparisons, PAPER_CONFIG.responses.tie_margin)(mean, variance)
    expected_covariance = torch.linalg.solve(torch.eye(len(mean)) + prior * terms.curvature, prior)
    expected_mean = expected_covariance @ (terms.gradient + terms.curvature * mean)
    assert ((mean - expected_mean).abs() < 0.15 * variance.sqrt()).all()
    torch.testing.assert_close(variance, expected_covariance.diagonal(), rtol=0.3, atol=0)


def test_lengthscales_identify_relevant_feature():
    features = torch.rand(200, 3, dtype=torch.float64)
    features[:, 2] = -features[:, :2].sum(1)
    pairs = features[torch.randint(200, (30, 2))]
    answers = [Answer(pair, int((pair[:, 0] - 0.5).abs().argmin())) for pair in pairs]
    untuned_config = replace(
        PAPER_CONFIG, paper_prior=replace(PAPER_CONFIG.paper_prior, hyperparameter_steps=range(0))
    )
    tuned, untuned = (
        fit_maximized(features, answers, config) for config in (PAPER_CONFIG, untuned_config)
    )
    assert tuned.model.lengthscales[0] < 0.5 * tuned.model.lengthscales[1:].min()
    tuned_elbo, untuned_elbo = (
        posterior.model.compute_elbo(posterior.comparisons, compute_expected_log_sigmoid)
        for posterior in (tuned, untuned)
    )
    assert tuned_elbo > untuned_elbo + 1


@parametrize_priors
def test_parameters_of_previous_format_cause_refit(config):
    features = make_pareto_front(30, 3)
    answers = [Answer(features[:2], 0)]
    expected = fit_maximized(features, answers, config)
    parameters = {
        "amplitude": torch.tensor(5.0),
        "lengths": torch.ones(3),
        "sites": torch.ones(2, 1),
    }
    actual = restore(expected.candidates, answers, parameters)
    assert torch.equal(actual.predict_mean(features), expected.predict_mean(features))
