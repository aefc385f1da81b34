"""Distinguishing replicates from different designs, and finding replicates that conflict."""

import re
from dataclasses import dataclass

import numpy as np

from steelyard.names import split_header
from steelyard_store.columns import Array

# One of these words makes a column a label of replicates, as in "weather seed".
_REPLICATE_WORD = re.compile(r"seed|rep|replicate|replication|trial|timestamp|notes?|comments?")
# These do so only without other words: "batch id" is a label, and "batch size" is a setting.
_LABEL_WORD = re.compile(
    r"run|sample|repeat|repetition|iter|iteration|attempt|batch|block|fold|operator|host|day|date"
    r"|time|status|id|no|nr|num|number|index|idx|name|test|job|start|end"
)


@dataclass(frozen=True)
class ConflictConfig:
    """When two results of one design contradict each other.

    Attributes:
        conflict_ratio: Results conflict from this ratio on. It is well below 1,000, because
            results that differ by a unit prefix also differ by noise.
        noise_ratio: Replicates with a ratio between this and `conflict_ratio`, or without a common
            sign, are evidence that the noise reaches zero, where any ratio occurs by chance.
        negligible_fraction: Results below this fraction of the median magnitude are both zero.
    """

    conflict_ratio: float = 200.0
    noise_ratio: float = 3.0
    negligible_fraction: float = 1e-3


CONFIG = ConflictConfig()


def is_replicate_header(header: str) -> bool:
    """Return whether a column of this name distinguishes repeated runs rather than designs."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", split_header(header)[0])]
    is_label = bool(words) and all(map(_LABEL_WORD.fullmatch, words))
    return is_label or any(map(_REPLICATE_WORD.fullmatch, words))


def can_conflict(values: Array) -> bool:
    """Return whether the magnitudes of the finite `values` (n,) are far enough apart."""
    magnitudes = np.abs(values[values != 0])
    return bool(magnitudes.max(initial=0) / CONFIG.conflict_ratio >= magnitudes.min(initial=np.inf))


def find_conflicting_groups(group_ids: Array, values: Array) -> Array:
    """Return the ids of the groups of replicates whose values differ as if by a unit prefix.

    `group_ids` and the finite `values` are (n,).
    """
    order = np.lexsort((values, group_ids))
    group_ids, values = group_ids[order], values[order]
    # A pair is two different values that are adjacent in their group.
    is_pair = (group_ids[:-1] == group_ids[1:]) & (values[:-1] != values[1:])
    pair_ids, pairs = group_ids[1:][is_pair], np.stack([values[:-1], values[1:]])[:, is_pair]
    smaller, larger = np.abs(pairs).min(0), np.abs(pairs).max(0)
    has_one_sign = np.sign(pairs).prod(0) > 0
    is_conflict = has_one_sign & (larger / CONFIG.conflict_ratio >= smaller)
    is_noisy = ~is_conflict & (~has_one_sign | (larger / CONFIG.noise_ratio >= smaller))
    if is_noisy.sum() > is_conflict.sum():
        return np.empty(0, dtype=group_ids.dtype)
    others = values[~np.isin(group_ids, pair_ids[is_conflict])]
    if len(others):
        is_conflict &= larger > CONFIG.negligible_fraction * np.median(np.abs(others))
        if others.min() < 0 < others.max():
            is_conflict &= larger > np.ptp(others)
    return np.asarray(np.unique(pair_ids[is_conflict]))
