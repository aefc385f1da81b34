"""Elitist selection under outcome constraints."""

import torch
from torch import Tensor


def select_elites(scores: Tensor, violation: Tensor, elite_count: int) -> Tensor:
    """Return the indices (G, k) of the best designs for each row of `scores` (G, n), best first.

    By Deb's feasibility rules, feasible designs come first, and the rest by ascending `violation`.
    """
    is_infeasible = violation > 0
    if is_infeasible.any():
        violation_ranks = violation.argsort(stable=True).argsort().to(scores)
        min_score = scores.min()
        penalized_scores = min_score - (1 + min_score.abs()) * (1 + violation_ranks)
        scores = torch.where(is_infeasible, penalized_scores, scores)
    return scores.topk(min(elite_count, len(violation))).indices


def merge_elites(elite_indices: Tensor) -> Tensor:
    """Return the distinct entries of `elite_indices` (G, k): each row's best, then its second..."""
    return torch.tensor(list(dict.fromkeys(elite_indices.T.flatten().tolist())), dtype=torch.long)
