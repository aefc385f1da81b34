"""Duplicate-row detection: the one definition of "the same design"."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

# Rows that agree to this many digits are equal, so a design survives a round trip through text.
_SIGNIFICANT_DIGITS = 12


def compute_row_keys(rows: Tensor) -> list[bytes]:
    """Return a hashable key for each of `rows` (n, d). Duplicate rows have equal keys."""
    if not rows.numel():
        return [b""] * len(rows)
    rounded = np.ascontiguousarray(_round_rows(rows))
    keys: list[bytes] = rounded.view(f"V{rounded[0].nbytes}").ravel().tolist()
    return keys


def group_duplicate_rows(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return the index (k,) of each group's first row, and the group (n,) of each of `rows` (n, d).

    Groups are in lexicographic order, as in `torch.unique`.
    """
    rounded = _round_rows(rows)
    order = np.lexsort(rounded.T[::-1]) if rows.shape[1] else np.arange(len(rows))
    sorted_rows = rounded[order]
    starts_group = np.ones(len(rows), dtype=bool)
    starts_group[1:] = (sorted_rows[1:] != sorted_rows[:-1]).any(1)
    group_indices = np.empty_like(order)
    group_indices[order] = starts_group.cumsum() - 1
    return (
        torch.as_tensor(order[starts_group], device=rows.device),
        torch.as_tensor(group_indices, device=rows.device),
    )


def is_new_row(rows: Tensor, excluded: Tensor | None = None) -> Tensor:
    """Return a mask (n,) of the `rows` (n, d) that repeat no earlier or `excluded` row."""
    all_rows = rows if excluded is None else torch.cat([excluded, rows])
    is_first = torch.zeros(len(all_rows), dtype=torch.bool, device=rows.device)
    is_first[group_duplicate_rows(all_rows)[0]] = True
    return is_first[len(all_rows) - len(rows) :]


def remove_duplicate_rows(rows: Tensor, excluded: Tensor | None = None) -> Tensor:
    """Return the `rows` (n, d) that repeat no earlier or `excluded` row, in their order."""
    return rows[is_new_row(rows, excluded)]


def _round_rows(rows: Tensor) -> NDArray[np.float64]:
    mantissa, exponent = np.frexp(rows.detach().cpu().double().numpy())
    # Adding zero converts -0.0 to 0.0.
    return np.asarray(np.ldexp(mantissa.round(_SIGNIFICANT_DIGITS), exponent) + 0.0)
