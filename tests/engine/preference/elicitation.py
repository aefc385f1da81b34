"""Simulated preference elicitation, shared by the preference and advice tests."""

from itertools import cycle
from types import SimpleNamespace

import pytest
import torch

from steelyard_engine.objectives import Goal, Objective
from steelyard_engine.preference import Answer, PreferenceConfig, Prior, ask, fit, gather, recommend

MAXIMIZE, MINIMIZE = Objective(Goal.MAXIMIZE), Objective(Goal.MINIMIZE)
DEFAULT_CONFIG, PAPER_CONFIG = PreferenceConfig(), PreferenceConfig(Prior.PAPER)
MONOTONIC_PAPER_CONFIG = PreferenceConfig(Prior.PAPER, monotonicity=True, random_query_count=2)
RESPONSES = [{"best": 2}, {"ranking": (3, 0, 2, 1)}, {"same": True}]

parametrize_priors = pytest.mark.parametrize(
    "config", [DEFAULT_CONFIG, PAPER_CONFIG], ids=["structured", "paper"]
)


def make_pareto_front(row_count, objective_count):
    """Return points on the unit sphere in the positive orthant, so that none dominates another."""
    points = torch.randn(row_count, objective_count, dtype=torch.float64).abs()
    return points / points.norm(dim=1, keepdim=True)


def make_mixed_answers(features, answer_count):
    """Return choices, rankings, ties and skips of four random options, in round-robin order."""
    responses = cycle([*RESPONSES, {}])
    queries = [torch.randperm(len(features))[:4] for _ in range(answer_count)]
    return [Answer(features[rows], **next(responses)) for rows in queries]


def fit_maximized(features, answers=(), config=DEFAULT_CONFIG):
    """Return the posterior for `features` whose objectives are all maximized."""
    return fit(gather(features, [MAXIMIZE] * features.shape[1], 0, config), answers)


def run_elicitation(
    features, utilities, query_count, objectives=None, seed=0, choose_option=None, **gather_options
):
    """Answer up to `query_count` queries by the true `utilities` of the rows of `features`.

    `choose_option(query_index, best_index)` may override an answer.
    """
    objectives = objectives or [MAXIMIZE] * features.shape[1]
    candidates = gather(features, objectives, seed, **gather_options)
    answers, pairs = [], []
    posterior = fit(candidates, answers)
    while len(answers) < query_count and (pair := ask(posterior)):
        rows = [pair.first, pair.second]
        best_index = int(utilities[rows].argmax())
        if choose_option:
            best_index = choose_option(len(answers), best_index)
        answers.append(Answer(features[rows], best_index, is_shuffled=True))
        pairs.append(rows)
        posterior = fit(candidates, answers)
    return SimpleNamespace(candidates=candidates, answers=answers, pairs=pairs, posterior=posterior)


def compute_log_utility(features):
    """Return a concave utility with a different weight for each feature."""
    return (features + 0.1).log() @ torch.linspace(1, 3, features.shape[1], dtype=torch.float64)


def compute_regret(posterior, utilities):
    """Return the normalized regret of the first recommended row."""
    best = utilities.max()
    return float((best - utilities[recommend(posterior, 1)[0]]) / (best - utilities.median()))


def predict_at_features(posterior, features):
    """Return the joint distribution of the utility at `features` in the user's units."""
    return posterior.predict_joint(posterior.candidates.normalizer.normalize(features))


def sample_reference_utilities(posterior, features, sample_count):
    """Return joint posterior samples (sample_count, n), for oracles of their summaries."""
    return predict_at_features(posterior, features).sample(sample_count, torch.manual_seed(7)).T
