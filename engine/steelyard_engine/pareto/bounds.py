"""Bounds on outcomes, from which reference points and origins are inferred."""

import torch
from torch import Tensor

from steelyard_engine.designs import is_feasible


def compute_padded_bounds(signed_outcomes: Tensor, margin: float = 0.1) -> tuple[Tensor, Tensor]:
    """Return lower and upper bounds (m,) on the finite rows of `signed_outcomes` (..., m).

    Each side is padded by `margin` times the range. A constant column uses its magnitude as the
    range, or one if it is zero.
    """
    finite_rows = signed_outcomes[is_feasible(signed_outcomes)]
    if not len(finite_rows):
        finite_rows = signed_outcomes.new_zeros(1, signed_outcomes.shape[-1])
    lower, upper = finite_rows.aminmax(dim=0)
    ranges = torch.where(upper > lower, upper - lower, torch.where(upper != 0, upper.abs(), 1))
    return lower - margin * ranges, upper + margin * ranges
