"""The guarantees that workers and searches rely on: purity, restoring and sample paths."""

import pytest
import torch

from steelyard_engine.preference import (
    PreferenceConfig,
    Prior,
    ask,
    fit,
    gather,
    recommend,
    restore,
)
from tests.engine.preference.elicitation import (
    DEFAULT_CONFIG,
    MAXIMIZE,
    MONOTONIC_PAPER_CONFIG,
    fit_maximized,
    make_mixed_answers,
    make_pareto_front,
    parametrize_priors,
    predict_at_features,
    run_elicitation,
)

OBJECTIVES = [MAXIMIZE] * 3


@pytest.mark.parametrize("config", [DEFAULT_CONFIG, MONOTONIC_PAPER_CONFIG])
def test_refit_and_restore_reproduce_query_and_menu(config):
    features = make_pareto_front(900, 3)
    elicitation = run_elicitation(features, features.prod(1), 3, config=config)
    answers, expected = elicitation.answers, elicitation.posterior
    rng_state = torch.get_rng_state()
    candidates, parameters = gather(features, OBJECTIVES, 0, config), expected.get_parameters()
    for posterior in (fit(candidates, answers), restore(candidates, answers, parameters)):
        assert ask(posterior) == ask(expected)
        assert recommend(posterior, 6) == recommend(expected, 6)
    assert torch.equal(rng_state, torch.get_rng_state())
    with pytest.raises(ValueError, match="fitted to 3 comparisons"):
        restore(candidates, answers[:-1], parameters)


@pytest.mark.parametrize("prior", Prior)
def test_results_do_not_depend_on_autograd_mode(prior):
    features, config = make_pareto_front(30, 3), PreferenceConfig(prior, random_query_count=1)
    expected = run_elicitation(features, features.prod(1), 2, config=config)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            actual = run_elicitation(features, features.prod(1), 2, config=config)
            assert actual.pairs == expected.pairs
            assert ask(actual.posterior) == ask(expected.posterior)


def test_posterior_transfers_to_larger_archive():
    initial = make_pareto_front(20, 3)
    archive = torch.cat([initial, 1.05 * make_pareto_front(200, 3)])
    elicitation = run_elicitation(initial, initial.prod(1), 5, normalization_features=initial)
    candidates = gather(archive, OBJECTIVES, 0, normalization_features=initial)
    transferred = elicitation.posterior.with_candidates(candidates)
    assert recommend(transferred, 1) == [elicitation.posterior.predict_mean(archive).argmax()]
    assert ask(transferred) == ask(fit(candidates, elicitation.answers))
    with pytest.raises(ValueError, match="different normalization"):
        elicitation.posterior.with_candidates(gather(archive, OBJECTIVES, 0))


def test_answers_transfer_to_other_designs():
    earlier, later = make_pareto_front(100, 3), make_pareto_front(100, 3)
    weights = earlier.new_tensor([1, 0.2, 0])
    answers = run_elicitation(earlier, earlier @ weights, 8).answers
    [row] = recommend(fit(gather(later, OBJECTIVES, 1), answers), 1)
    assert (later @ weights).max() - later[row] @ weights < 0.03


@parametrize_priors
def test_samples_and_sample_paths_have_posterior_moments(config):
    features = make_pareto_front(8, 3)
    posterior = fit_maximized(features, make_mixed_answers(features, 2), config)
    mean, covariance = posterior.predict_moments(
        posterior.candidates.normalizer.normalize(features)
    )
    paths = posterior.draw_sample_paths(features, 20_000, torch.randn)
    path_values = paths.evaluate(features).samples
    tolerance = 0.05 * float(covariance.max())
    if config is DEFAULT_CONFIG:
        # The mixture has only hundreds of components.
        tolerance *= 5
    torch.testing.assert_close(path_values, paths.anchor_samples, atol=1e-3 * tolerance, rtol=0)
    joint_samples = predict_at_features(posterior, features).sample(20_000, torch.manual_seed(1))
    for samples in (path_values, joint_samples):
        torch.testing.assert_close(samples.mean(1), mean, atol=0.4 * tolerance**0.5, rtol=0)
        torch.testing.assert_close(samples.cov(), covariance, atol=tolerance, rtol=0)
