"""Noise detection from replicates: runs with the same inputs and conditions."""

from torch import Tensor

from steelyard_engine.numerics.duplicates import group_duplicate_rows


def compare_replicates(
    points: Tensor, targets: Tensor, relative_tolerance: float = 1e-3
) -> bool | None:
    """Return whether the `targets` (n,) of equal `points` (n, k) differ, or None without any.

    Differences within `relative_tolerance` times the targets' std count as rounding errors.
    """
    first_indices, group_indices = group_duplicate_rows(points)
    if len(first_indices) == len(points):
        return None
    differences = targets - targets[first_indices[group_indices]]
    return bool(differences.abs().max() > relative_tolerance * targets.std())
