"""The internals of the structured prior: its likelihood, its particles and its variational GPs."""

import math
from dataclasses import replace

import pytest
import torch
from scipy import integrate, stats
from torch.nn.functional import logsigmoid

from steelyard_engine.preference import Answer, ask, fit, gather
from steelyard_engine.preference.comparisons import Comparisons
from steelyard_engine.preference.diagnostics import compute_signal_probability
from steelyard_engine.preference.likelihood import compute_expected_log_sigmoid
from steelyard_engine.preference.priors import particles
from steelyard_engine.preference.priors.observations import Observations
from steelyard_engine.preference.priors.residual import maximize_elbo
from steelyard_engine.preference.priors.respondents import build_respondents, count_latents
from tests.engine.preference.elicitation import (
    DEFAULT_CONFIG,
    MAXIMIZE,
    make_mixed_answers,
    make_pareto_front,
    run_elicitation,
)


def sample_respondents(candidates, sample_count):
    return build_respondents(candidates, torch.randn(count_latents(candidates), sample_count))


def observe_answers(candidates, answers):
    comparisons = Comparisons.from_answers(answers, candidates.normalizer)
    return Observations.from_comparisons(candidates, comparisons)


def make_noisy_answers(features, sharpness, answer_count, side_bias=0.0):
    utilities = features @ features.new_tensor([1, 0.5, 0.2])
    pairs = torch.randint(len(features), (answer_count, 2))
    logits = sharpness * utilities[pairs].diff()[:, 0] / utilities.std() - side_bias
    choices = logits.sigmoid().bernoulli().long().tolist()
    return [
        Answer(features[pair], best, is_shuffled=True)
        for pair, best in zip(pairs, choices, strict=True)
    ]


def test_parametric_utilities_are_standardized_and_seldom_reversed():
    candidates = gather(make_pareto_front(40, 4), [MAXIMIZE] * 4, 0)
    utilities = sample_respondents(candidates, 4000).utilities
    reversal_probability = stats.norm.cdf(DEFAULT_CONFIG.weight_prior.reversal_threshold)
    for step in 0.1 * torch.eye(4):
        changes = utilities(candidates.points + step) - utilities(candidates.points)
        is_reversed = changes.amin(0) < -1e-4
        assert is_reversed.double().mean() == pytest.approx(reversal_probability, abs=0.01)
    assert 0.95 < utilities(candidates.reference_points).std(0, correction=0).median() <= 1


@pytest.mark.parametrize("is_shuffled", [False, True])
@pytest.mark.parametrize("ranking", [(1, 0), (2, 0, 1), (3, 0, 2, 1)], ids=str)
def test_likelihood_is_plackett_luce_with_lapses_and_side_bias(ranking, is_shuffled):
    features, option_count = make_pareto_front(30, 3), len(ranking)
    candidates = gather(features, [MAXIMIZE] * 3, 0)
    people = sample_respondents(candidates, 64)
    people = people._replace(residual_amplitude=0 * people.residual_amplitude)
    options = features[:option_count]
    answers = [
        Answer(options, ranking[0], is_shuffled=is_shuffled),
        Answer(options, ranking=ranking, is_shuffled=is_shuffled),
    ]
    logits = people.sharpness * people.utilities(candidates.normalizer.normalize(options))
    logits -= is_shuffled * people.side_bias * torch.linspace(0, 1, option_count)[:, None]
    stages = [logits[list(ranking[rank:])].softmax(0)[0] for rank in range(option_count)]
    ratios = torch.stack(
        [stages[0] * option_count, math.prod(stages) * math.factorial(option_count)]
    )
    expected = (people.lapse_rate + (1 - people.lapse_rate) * ratios).log().float()
    actual = observe_answers(candidates, answers).compute_log_likelihoods(people)
    torch.testing.assert_close(actual, expected, atol=0.01, rtol=0)


def test_likelihood_integrates_out_residual():
    features = make_pareto_front(30, 3)
    candidates = gather(features, [MAXIMIZE] * 3, 0)
    people, observations = (
        sample_respondents(candidates, 64),
        observe_answers(candidates, [Answer(features[:2], 0)]),
    )
    basis = candidates.residual_basis(candidates.normalizer.normalize(features[:2])).float()
    residuals = (torch.randn(20_000, basis.shape[1]) @ (basis[0] - basis[1]))[:, None]
    logits = observations.compute_logits(people)
    expected = (logits + people.sharpness * people.residual_amplitude * residuals).sigmoid().mean(0)
    actual = observations.compute_likelihood_ratios(people, logits)[0] / 2
    torch.testing.assert_close(actual, expected, atol=0.03, rtol=0)


def test_particles_match_importance_sampling_from_prior():
    features = make_pareto_front(30, 3)
    config = replace(
        DEFAULT_CONFIG, particles=replace(DEFAULT_CONFIG.particles, particle_count=2048)
    )
    candidates = gather(features, [MAXIMIZE] * 3, 0, config)
    observations = observe_answers(candidates, make_noisy_answers(features, 5, 12))
    actual = particles.sample_posterior(candidates, observations)
    assert actual.checkpoint.answer_count > 3

    people = sample_respondents(candidates, 100_000)
    log_likelihood = observations.compute_log_likelihoods(people).sum(0).double()
    log_evidence = float(log_likelihood.logsumexp(0)) - math.log(len(log_likelihood))
    assert actual.log_evidence == pytest.approx(log_evidence, abs=0.2)

    def compute_moments(respondents, weights):
        values = torch.cat(
            [
                respondents.utilities(candidates.points).diff(dim=0),
                respondents.sharpness.log()[None],
            ]
        )
        mean = values @ weights
        return mean, (values - mean[:, None]).abs() @ weights

    mean, deviation = compute_moments(actual.respondents, actual.weights)
    expected_mean, expected_deviation = compute_moments(people, log_likelihood.softmax(0))
    assert ((mean - expected_mean).abs() < 0.3 * expected_deviation).all()
    torch.testing.assert_close(deviation, expected_deviation, rtol=0.25, atol=0.005)


@pytest.mark.parametrize(("sharpness", "side_bias"), [(2, 0), (10, 0), (4, 1.5)])
def test_sharpness_and_side_bias_are_recovered(sharpness, side_bias):
    features = make_pareto_front(100, 3)
    candidates = gather(features, [MAXIMIZE] * 3, 0)
    answers = make_noisy_answers(features, sharpness, 400, side_bias)
    result = particles.sample_posterior(candidates, observe_answers(candidates, answers))
    log_sharpness = result.respondents.sharpness.log().double() @ result.weights
    assert float(log_sharpness) == pytest.approx(math.log(sharpness), abs=0.6)
    mean_bias = result.respondents.side_bias.double() @ result.weights
    assert float(mean_bias) == pytest.approx(side_bias, abs=0.6)


@pytest.mark.parametrize("answer_kind", ["pairs", "mixed"])
def test_memoized_checkpoints_change_no_result(answer_kind):
    features = make_pareto_front(40, 3)
    candidates = gather(features, [MAXIMIZE] * 3, 0)
    answers = make_mixed_answers(features, 16)
    if answer_kind == "pairs":
        answers = run_elicitation(features, features.prod(1), 16).answers
    warm = [fit(candidates, answers[:count]) for count in range(len(answers) + 1)]
    for expected, count in ((warm[-1], len(answers)), (warm[7], 7)):
        particles._CHECKPOINTS.clear()
        cold = fit(candidates, answers[:count])
        assert torch.equal(cold.predict_mean(features), expected.predict_mean(features))
        assert ask(cold) == ask(expected)


def test_particles_move_ever_more_rarely():
    features = make_pareto_front(100, 3)
    particles._CHECKPOINTS.clear()
    fit(gather(features, [MAXIMIZE] * 3, 0), make_noisy_answers(features, 5, 800))
    move_indices = [item.checkpoint.answer_count for item in particles._CHECKPOINTS.values()]
    early_rate = sum(index <= 50 for index in move_indices) / 50
    late_rate = sum(index > 400 for index in move_indices) / 400
    assert late_rate < early_rate / 5


@pytest.mark.parametrize(("amplitude", "step_count"), [(1.0, 3), (8.0, 40)])
def test_variational_weights_maximize_elbo(amplitude, step_count):
    design, prior_logits = 0.3 * torch.randn(10, 6).double(), 2 * torch.randn(1, 10).double()
    is_informative = torch.ones_like(prior_logits).index_fill(1, torch.tensor([3]), 0)
    actual = maximize_elbo(
        design,
        prior_logits,
        design.new_tensor([[amplitude]]),
        is_informative,
        compute_expected_log_sigmoid,
        step_count,
    )
    mean, log_std = (torch.zeros(6, dtype=torch.float64, requires_grad=True) for _ in range(2))
    optimizer = torch.optim.LBFGS([mean, log_std], max_iter=60, line_search_fn="strong_wolfe")
    normals = torch.randn(20_000, 6, dtype=torch.float64)

    def compute_loss():
        optimizer.zero_grad()
        weights = (mean + log_std.exp() * normals) @ actual.axes.T
        log_likelihood = logsigmoid(prior_logits + amplitude * weights @ design.T).mean(0)
        kl_divergence = 0.5 * (mean**2 + (2 * log_std).exp() - 1 - 2 * log_std).sum()
        loss = kl_divergence - log_likelihood @ is_informative[0]
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    torch.testing.assert_close(actual.mean[0], mean.detach(), atol=0.05, rtol=0)
    torch.testing.assert_close(actual.variance[0].sqrt(), log_std.detach().exp(), atol=0.04, rtol=0)


@pytest.mark.parametrize("first_count", [0, 5, 9])
def test_signal_probability_matches_quadrature(first_count):
    features, config = make_pareto_front(2, 2), DEFAULT_CONFIG.diagnostics
    answers = [Answer(features, int(index >= first_count), is_shuffled=True) for index in range(10)]
    comparisons = Comparisons.from_answers(answers, gather(features, [MAXIMIZE] * 2, 0).normalizer)

    def compute_integrand(p):
        return (
            (2 * p) ** first_count * (2 - 2 * p) ** (10 - first_count) * stats.beta.pdf(p, 0.5, 0.5)
        )

    null_evidence = (
        config.random_answer_probability * (1 + integrate.quad(compute_integrand, 0, 1)[0]) / 2
    )
    evidence = (1 - config.random_answer_probability) * math.exp(1.5)
    actual = compute_signal_probability(comparisons, 1.5, config)
    assert actual == pytest.approx(evidence / (evidence + null_evidence), rel=1e-4)
