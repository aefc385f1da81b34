"""Evaluated designs, and their feasibility."""

from dataclasses import dataclass

import torch
from torch import Tensor

_MAX_PRESENTABLE_INFEASIBLE = 32


def is_feasible(outcomes: Tensor, violation: Tensor | None = None) -> Tensor:
    """Return a mask (...) of the `outcomes` (..., m) that are finite and have no `violation`."""
    # A matrix product is several times faster than a reduction over so short an axis.
    is_finite = (outcomes @ outcomes.new_full(outcomes.shape[-1:], 2**-10)).abs() < torch.inf
    return is_finite if violation is None else is_finite & (violation <= 0)


@dataclass(frozen=True)
class Results:
    """The evaluation results of a batch of n inputs.

    `outcomes` (n, p) are in the user's units, with the objectives first. A row with a non-finite
    value is a failed design. `violation` (n,) is zero where all outcome constraints hold.
    """

    outcomes: Tensor
    violation: Tensor


@dataclass(frozen=True)
class Designs:
    """Inputs (n, d) with their `Results`. `a + b` concatenates, and `designs[indices]` selects."""

    inputs: Tensor
    outcomes: Tensor
    violation: Tensor

    @classmethod
    def empty(cls, variable_count: int = 0, outcome_count: int = 0) -> "Designs":
        """Return an empty set, which can be concatenated with a set of any column count."""
        empty = torch.zeros(0, dtype=torch.float64)
        return cls(empty.view(0, variable_count), empty.view(0, outcome_count), empty)

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, indices: Tensor | slice | list[int]) -> "Designs":
        return Designs(self.inputs[indices], self.outcomes[indices], self.violation[indices])

    def __add__(self, other: "Designs") -> "Designs":
        if not other:
            return self
        if not self:
            return other
        return Designs(
            torch.cat([self.inputs, other.inputs]),
            torch.cat([self.outcomes, other.outcomes]),
            torch.cat([self.violation, other.violation]),
        )

    @property
    def failed(self) -> Tensor:
        """A mask (n,) of the designs whose evaluation failed."""
        return ~self.outcomes.isfinite().all(-1) | self.violation.isnan()

    @property
    def feasible(self) -> Tensor:
        """A mask (n,) of the designs that did not fail and satisfy the outcome constraints."""
        return (self.violation <= 0) & ~self.failed

    def get_presentable_indices(self) -> Tensor:
        """Return the indices of the feasible designs or, if none is, of the least violating."""
        feasible = self.feasible
        if feasible.any():
            return feasible.nonzero()[:, 0]
        indices = (~self.failed).nonzero()[:, 0]
        return indices[self.violation[indices].argsort(stable=True)[:_MAX_PRESENTABLE_INFEASIBLE]]
