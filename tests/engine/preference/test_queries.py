"""Query selection and menus, against Monte Carlo and exhaustive search."""

import itertools
import math

import numpy as np
import pytest
import torch
from scipy.stats import entropy

from steelyard_engine.preference import (
    Answer,
    Pair,
    ask,
    fit,
    gather,
    predict_choice_probabilities,
    recommend,
    widen,
)
from tests.engine.preference.elicitation import (
    DEFAULT_CONFIG,
    MAXIMIZE,
    PAPER_CONFIG,
    compute_log_utility,
    compute_regret,
    fit_maximized,
    make_pareto_front,
    parametrize_priors,
    predict_at_features,
    run_elicitation,
    sample_reference_utilities,
)


def test_gaussian_eubo_and_choice_probability_match_monte_carlo():
    features = make_pareto_front(40, 3)
    answers = run_elicitation(features, compute_log_utility(features), 8).answers
    posterior = fit_maximized(features, answers, PAPER_CONFIG)
    samples = sample_reference_utilities(posterior, features, 100_000)
    maxima = samples.maximum(samples[:, :1])
    distribution = predict_at_features(posterior, features)
    error = distribution.score_pairs(torch.arange(40), torch.zeros(40).long()) - maxima.mean(0)
    assert (error.abs() < 5 * maxima.std(0) / math.sqrt(len(samples)) + 1e-6).all()
    pair = ask(posterior)
    expected = (samples[:, pair.first] - samples[:, pair.second]).sigmoid().mean()
    assert pair.first_probability == pytest.approx(float(expected), abs=0.01)


def simulate_choices(distribution, first, second, repeat_count=400):
    """Return whether each component's person picks `first`, in `repeat_count` trials (r, m)."""
    mixture, shape = distribution.mixture, (repeat_count, len(distribution.mixture))
    noise = torch.rand(shape).logit() / mixture.sharpness
    picks_first = distribution.samples[first] - distribution.samples[second] > noise
    return torch.where(torch.rand(shape) < mixture.lapse_rate, torch.rand(shape) < 0.5, picks_first)


def test_pair_score_matches_simulated_answers():
    features, config = make_pareto_front(8, 3), DEFAULT_CONFIG.queries
    posterior = run_elicitation(features, compute_log_utility(features), 2).posterior
    distribution, signal = predict_at_features(posterior, features), posterior.signal_probability
    advantages = distribution.samples - distribution.samples[distribution.mean.argmax()]
    pairs, normals = torch.combinations(torch.arange(8)), torch.randn(100_000, 1)
    scores = distribution.score_pairs(*pairs.T)
    win_probabilities = distribution.compute_win_probabilities(distribution)
    for (first, second), score in zip(pairs.tolist(), scores.tolist(), strict=True):
        picks = simulate_choices(distribution, first, second).float().mean(0)
        probability = float(picks.mean())
        assert float(win_probabilities[first, second]) == pytest.approx(probability, abs=0.01)
        differences = distribution.samples[first] - distribution.samples[second]
        score -= float(distribution.mean[second] + (picks * differences).mean())
        after_first, after_second = (advantages @ w / w.sum() for w in (picks, 1 - picks))
        update_std = (after_first - after_second).abs() * math.sqrt(probability * (1 - probability))
        updated = advantages.mean(1) + config.lookahead_factor * update_std * normals
        lookahead = updated.clamp(min=0).mean(0).max() / config.lookahead_factor
        joint = [[signal * probability, signal * (1 - probability)], [(1 - signal) / 2] * 2]
        information = (
            entropy(np.sum(joint, 0)) + entropy(np.sum(joint, 1)) - entropy(np.ravel(joint))
        )
        expected = (
            config.lookahead_weight * lookahead + config.signal_information_weight * information
        )
        assert score == pytest.approx(float(expected), rel=0.08, abs=0.01)


@pytest.mark.parametrize(("row_count", "objective_count"), [(150, 2), (200, 5)])
@pytest.mark.parametrize("query_count", [0, 3, 9])
def test_selected_pair_is_near_exhaustive_optimum(row_count, objective_count, query_count):
    features = make_pareto_front(row_count, objective_count)
    elicitation = run_elicitation(features, (features + 0.1).log().sum(1), query_count)
    distribution = predict_at_features(elicitation.posterior, features)
    first, second = torch.triu_indices(row_count, row_count, 1)
    gains = torch.zeros(row_count, row_count, dtype=torch.float64)
    gains[first, second] = distribution.score_pairs(first, second) - distribution.mean.max()
    gains = gains + gains.T
    for first, second in elicitation.pairs:
        gains[first, second] = gains[second, first] = 0
    pair = ask(elicitation.posterior)
    assert gains[pair.first, pair.second] >= 0.7 * gains.max()


@parametrize_priors
@pytest.mark.parametrize("query_count", [1, 6])
def test_widened_query_is_near_exhaustive_optimum(config, query_count):
    features = make_pareto_front(30, 4)
    answers = run_elicitation(features, features.prod(1), query_count).answers
    posterior = fit_maximized(features, answers, config)
    pair, distribution = ask(posterior), predict_at_features(posterior, features)
    pair_rows = [pair.first, pair.second]
    sample_count = 20_000 if config is PAPER_CONFIG else config.particles.particle_count
    samples = sample_reference_utilities(posterior, features, sample_count).T.contiguous()
    improvements = (samples - samples[pair_rows].amax(0)).clamp(min=0)
    options = distribution.select(torch.tensor(pair_rows))
    gains = options.estimate_eubo_gains(distribution, torch.manual_seed(0))
    assert (gains - improvements.mean(1)).abs().max() < 0.2 * improvements.mean(1).max()

    def compute_gain(rows):
        return improvements[list(rows)].amax(0).mean()

    query = widen(posterior, pair, 4)
    best_gain = max(map(compute_gain, itertools.combinations(range(30), 2)))
    assert compute_gain(query.rows) > 0.85 * best_gain
    expected = predict_choice_probabilities(posterior, features[list(query.rows)])
    assert query.choice_probabilities == pytest.approx(expected.tolist(), abs=0.04)
    assert query == widen(posterior, pair, 4)


def test_widen_is_limited_by_size_and_candidates():
    posterior = fit_maximized(make_pareto_front(3, 2))
    pair = ask(posterior)
    assert sorted(widen(posterior, pair, 4).rows) == [0, 1, 2]
    assert widen(posterior, pair, 2).rows == (pair.first, pair.second)
    with pytest.raises(ValueError, match="2 to 4 options"):
        widen(posterior, pair, 5)
    with pytest.raises(ValueError, match="not both candidates"):
        widen(posterior, Pair(0, 7, 0.5), 3)


@pytest.mark.parametrize(
    ("config", "size"),
    [(DEFAULT_CONFIG, 2), (DEFAULT_CONFIG, 3), (DEFAULT_CONFIG, 4), (PAPER_CONFIG, 3)],
)
@pytest.mark.parametrize("response", [{}, {"same": True}, {"best": 0}], ids=str)
def test_queries_never_repeat_and_terminate(config, size, response):
    features = make_pareto_front(5, 3)
    features = torch.cat([features, features + 1e-12 * torch.tensor([1, -1, 0])])
    candidates, answers, queries = gather(features, [MAXIMIZE] * 3, 0, config), [], []
    while pair := ask(posterior := fit(candidates, answers)):
        rows = widen(posterior, pair, size).rows
        assert {pair.first, pair.second} <= set(rows)
        queries.append(frozenset(row % 5 for row in rows))
        assert len(queries[-1]) == len(rows) <= size
        assert len(set(queries)) == len(queries) <= 10
        answers.append(Answer(features[list(rows)], **response))
    assert len(queries[0]) == size


def test_small_table_is_solved_without_asking_every_pair():
    features = make_pareto_front(10, 3)
    utilities = compute_log_utility(features)
    elicitation = run_elicitation(features, utilities, 100)
    assert len({frozenset(pair) for pair in elicitation.pairs}) == len(elicitation.pairs) < 45
    assert compute_regret(elicitation.posterior, utilities) == 0


def test_pairs_near_skipped_pair_are_excluded():
    features = make_pareto_front(2000, 2)
    candidates, answers = gather(features, [MAXIMIZE] * 2, 0), []
    for _ in range(5):
        pair = ask(fit(candidates, answers))
        options = features[[pair.first, pair.second]]
        for skipped in answers:
            distance = torch.cdist(options, skipped.options).amin(1).max()
            assert distance > 0.2 * skipped.options.diff(dim=0).norm()
        answers.append(Answer(options))


def test_option_order_is_randomized():
    features = make_pareto_front(200, 5)
    answers = run_elicitation(features, compute_log_utility(features), 20).answers
    assert 4 <= sum(answer.best == 0 for answer in answers) <= 16


@pytest.mark.parametrize(("objective_count", "query_count"), [(2, 6), (9, 20), (20, 30), (30, 30)])
def test_linear_utility_is_learned(objective_count, query_count):
    features = make_pareto_front(150, objective_count)
    utilities = features @ torch.rand(objective_count, dtype=torch.float64).square()
    posterior = run_elicitation(features, utilities, query_count).posterior
    assert compute_regret(posterior, utilities) < 0.1
    assert not posterior.diagnostics.is_inconsistent


def test_menu_is_near_exhaustive_optimum():
    features = make_pareto_front(14, 4)
    posterior = run_elicitation(features, (features + 0.1).log().sum(1), 2).posterior
    samples = sample_reference_utilities(posterior, features, 10_000).T.contiguous()

    def compute_eubo(rows):
        return float(samples[list(rows)].amax(0).mean())

    menu = recommend(posterior, 4)
    assert menu[0] == posterior.predict_mean(features).argmax()
    for size in (2, 3, 4):
        prefix_eubo = compute_eubo(menu[: size - 1])
        greedy_eubo = max(compute_eubo([*menu[: size - 1], row]) for row in range(14))
        assert compute_eubo(menu[:size]) - prefix_eubo >= 0.85 * (greedy_eubo - prefix_eubo)
    optimal_eubo = max(map(compute_eubo, itertools.combinations(range(14), 4)))
    first_eubo = compute_eubo(menu[:1])
    assert compute_eubo(menu) - first_eubo >= 0.9 * (optimal_eubo - first_eubo)


def test_menus_are_nested_distinct_and_bounded():
    features = make_pareto_front(60, 3)
    posterior = run_elicitation(features, features.prod(1), 12).posterior
    longest = recommend(posterior, 32)
    assert len(set(longest)) == 32
    assert all(recommend(posterior, size) == longest[:size] for size in (1, 2, 16))
    for size in (0, 33):
        with pytest.raises(ValueError, match="1 to 32"):
            recommend(posterior, size)
