"""The evidence that failures depend on the inputs, as a Bayes factor against a constant rate.

The alternative hypothesis is that runs fail inside a simple region (a half-space, a corner or a
ball), besides failing at a constant rate outside it. Each region is a level set of a random score
function, so all of its thresholds are evaluated by one sort.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor


@dataclass(frozen=True)
class FailureEvidenceConfig:
    """The prior over regions, and the beta priors (failures, successes) of the failure rates.

    There are `score_count` score functions of each of four shapes. In a streak of consecutive
    failures, those after the first `streak_length` count `streak_weight`: they may be one outage.
    """

    score_count: int = 128
    inside_prior: tuple[float, float] = (4.0, 0.3)
    outside_prior: tuple[float, float] = (0.5, 1.5)
    streak_length: int = 2
    streak_weight: float = 0.1


DEFAULT_FAILURE_EVIDENCE_CONFIG = FailureEvidenceConfig()


class RegionEvidence(NamedTuple):
    """The log Bayes factor, and the probability (n,) of each run being in the region, if any."""

    log_bayes_factor: float
    membership: Tensor


def compute_failure_weights(
    failed: Tensor, config: FailureEvidenceConfig = DEFAULT_FAILURE_EVIDENCE_CONFIG
) -> Tensor:
    """Return how much each of the runs (n,) counts as a failure. A streak shares its weight."""
    values, lengths = failed.unique_consecutive(return_counts=True)
    excess = (lengths - config.streak_length).clamp(min=0).double()
    weights: Tensor = values * (1 - (1 - config.streak_weight) * excess / lengths)
    return weights.repeat_interleave(lengths)


def compute_region_evidence(
    points: Tensor,
    failure_weights: Tensor,
    config: FailureEvidenceConfig = DEFAULT_FAILURE_EVIDENCE_CONFIG,
) -> RegionEvidence:
    """Return the evidence of runs at `points` (n, k), which succeeded where the weight is zero."""
    scores, order = _compute_scores(points, config.score_count).sort(descending=True, stable=True)
    counts = torch.stack([failure_weights, (failure_weights == 0).to(failure_weights)])
    # Region (h, j) holds the j + 1 runs with the highest score h.
    inside, total = counts[:, order[:, :-1]].cumsum(-1), counts.sum(-1)[:, None, None]
    log_ratios = (
        _compute_log_evidence(inside, config.inside_prior)
        + _compute_log_evidence(total - inside, config.outside_prior)
        - _compute_log_evidence(total, config.outside_prior)
    )
    is_threshold = scores[:, :-1] > scores[:, 1:]
    if not is_threshold.any():
        return RegionEvidence(-math.inf, torch.zeros_like(failure_weights))
    prior = is_threshold.to(scores) / is_threshold.sum(-1, keepdim=True).clamp(min=1)
    log_joint = log_ratios + (prior / prior.sum()).log()
    log_bayes_factor = log_joint.logsumexp((0, 1))
    by_rank = (log_joint - log_bayes_factor).exp().flip(-1).cumsum(-1).flip(-1)
    membership = torch.zeros_like(scores).scatter_(1, order[:, :-1], by_rank).sum(0)
    return RegionEvidence(float(log_bayes_factor), membership)


def _compute_log_evidence(counts: Tensor, prior: tuple[float, float]) -> Tensor:
    """Return the beta-Bernoulli log probability (...) of failures and successes (2, ...)."""
    failures, successes = counts[0] + prior[0], counts[1] + prior[1]
    log_normalizer = sum(map(math.lgamma, prior)) - math.lgamma(sum(prior))
    return failures.lgamma() + successes.lgamma() - (failures + successes).lgamma() - log_normalizer


def _compute_scores(points: Tensor, count: int) -> Tensor:
    """Return the scores (4 × count, n) of axes, oblique directions, corners and balls."""
    generator, feature_count = torch.Generator().manual_seed(0), points.shape[1]

    def draw_uniform(*shape: int) -> Tensor:
        return torch.rand(shape, generator=generator).to(points)

    signed_features = torch.cat([points, 1 - points], 1).T
    axes = signed_features[torch.arange(count) % len(signed_features)]
    first, second = signed_features[(draw_uniform(2, count) * len(signed_features)).long()]
    corners = torch.minimum(first, second + draw_uniform(count, 1) - 0.5)

    # Each direction and ball involves two or more features, and most involve few.
    involved_counts = 2 + (draw_uniform(count, 1) ** 3 * (feature_count - 1)).floor()
    mask = (draw_uniform(count, feature_count).argsort(1) < involved_counts).to(points)
    directions = mask * (2 * draw_uniform(count, feature_count) - 1)
    centers = mask * draw_uniform(count, feature_count)
    balls = 2 * centers @ points.T - mask @ points.square().T
    balls[::4] *= -1  # The region is the outside of these.
    return torch.cat([axes, directions @ points.T, corners, balls])
