"""Dominance by bitsets, which compare a point with 64 others in one operation.

In each objective, the points that are at least as good as a given one are a prefix of the sorted
points. Cumulative sums give the bitsets of all prefixes, and a point's dominators are the
intersection of one prefix for each objective (Tan, Eng and Ooi 2001).
"""

from functools import reduce

import torch
from torch import Tensor
from torch.nn.functional import pad

from steelyard_engine.numerics.devices import get_execution_profile
from steelyard_engine.numerics.padding import split_range

WORD_SIZE = 64
# The prefix table of this many points fits in the CPU cache.
BLOCK_POINT_COUNT = 1024


def count_words(bit_count: int) -> int:
    """Return the number of words in a bitset of `bit_count` bits."""
    return -(-bit_count // WORD_SIZE)


def is_weakly_dominated(points: Tensor, others: Tensor) -> Tensor:
    """Return a mask (B, N) of the `points` (B, N, m) that one of `others` (B, K, m) attains.

    A row with a NaN neither dominates nor is dominated.
    """
    if not others.shape[1] or not points.numel():
        return points.new_zeros(points.shape[:2], dtype=torch.bool)
    word_count = max(points.shape[1], others.shape[1]) * count_words(others.shape[1])
    blocks = split_range(len(points), get_execution_profile(points).block_size // word_count)
    return torch.cat([_intersect_prefixes(points[rows], others[rows]).any(-1) for rows in blocks])


def sort_by_bitsets(points: Tensor, max_rank: int) -> Tensor:
    """Return the non-dominated sorting ranks (B, N) of `points` (B, N, m), up to `max_rank`.

    A row with a NaN has rank zero, and does not affect the others.
    """
    point_count = points.shape[1]
    word_count = point_count * count_words(point_count)
    blocks = split_range(len(points), get_execution_profile(points).block_size // word_count)
    return torch.cat([_peel_fronts(_find_dominators(points[rows]), max_rank) for rows in blocks])


def propagate_maximum(points: Tensor, values: Tensor) -> Tensor:
    """Return the highest of `values` (N,) among the `points` (N, m) that each weakly dominates."""
    sorted_values, order = values.nan_to_num(-torch.inf).sort(descending=True, stable=True)
    losses, maxima = -points[order], sorted_values.clone()
    pending = torch.arange(len(order), device=order.device)
    for block in split_range(len(order), BLOCK_POINT_COUNT):
        # The first set bit is the dominated point of the highest value.
        words = _intersect_prefixes(losses[None, pending], losses[None, block])[0]
        is_found = words.any(-1)
        word_indices = (words[is_found] != 0).byte().argmax(-1, keepdim=True)
        first_words = words[is_found].gather(1, word_indices)
        bits = (first_words >> torch.arange(WORD_SIZE, device=words.device)) & 1
        positions = WORD_SIZE * word_indices[:, 0] + bits.argmax(-1)
        maxima[pending[is_found]] = sorted_values[block][positions]
        pending = pending[~is_found]
        if not len(pending):
            break
    return maxima[order.argsort()]


def _intersect_prefixes(points: Tensor, others: Tensor) -> Tensor:
    """Return bitsets (B, N, W) of the `others` (B, K, m) that weakly dominate each point."""
    batch_size, other_count, _ = others.shape
    sorted_losses, orders = _to_losses(others, nan=torch.inf).sort(-1)
    lengths = torch.searchsorted(sorted_losses, _to_losses(points, nan=-torch.inf), right=True)
    lengths += (other_count + 1) * torch.arange(batch_size, device=points.device)[:, None]

    def select_prefixes(order: Tensor, length: Tensor) -> Tensor:
        table = order.new_zeros(batch_size, other_count + 1, count_words(other_count))
        table[:, 1:].scatter_(2, order // WORD_SIZE, 1 << (order % WORD_SIZE))
        prefixes = table.cumsum_(1).flatten(0, 1).index_select(0, length.flatten())
        return prefixes.view(batch_size, -1, table.shape[-1])

    return reduce(Tensor.bitwise_and_, map(select_prefixes, orders[..., None], lengths))


def _find_dominators(points: Tensor) -> Tensor:
    """Return bitsets (B, N, W) of the `points` (B, N, m) that strictly dominate each one."""
    # A weak dominator is strict if its sum of ranks is better, which is one more objective.
    losses = _to_losses(points, nan=torch.inf)
    scores = -torch.searchsorted(losses.sort(-1).values, losses).sum(0)[..., None].to(points)
    return _intersect_prefixes(torch.cat([points, scores + 1], -1), torch.cat([points, scores], -1))


def _peel_fronts(dominators: Tensor, max_rank: int) -> Tensor:
    batch_size, point_count, word_count = dominators.shape
    powers = 1 << torch.arange(WORD_SIZE, device=dominators.device)
    is_remaining = dominators.any(-1)
    ranks = is_remaining.long()
    for _ in range(max_rank - 1):
        if not is_remaining.any():
            break
        bits = pad(is_remaining, (0, word_count * WORD_SIZE - point_count))
        remaining = (bits.view(batch_size, 1, word_count, WORD_SIZE) * powers).sum(-1)
        is_remaining = dominators.bitwise_and_(remaining).any(-1)
        ranks += is_remaining
    return ranks


def _to_losses(points: Tensor, nan: float) -> Tensor:
    """Return the negated `points` (B, N, m) as (m, B, N)."""
    return points.permute(2, 0, 1).contiguous().neg().nan_to_num_(nan, torch.inf, -torch.inf)
