"""Rounding of proposed inputs, so that an optimum at 4.1 is not reported as 4.100000000004."""

import itertools

import torch
from torch import Tensor

from steelyard_engine.problem import Problem

_EXTRA_DIGITS = (0, 2, 4)


def round_inputs(problem: Problem, inputs: Tensor) -> Tensor:
    """Return `inputs` (n, d), each row with the fewest digits that satisfy the input constraints.

    A row for which no rounding does, as under some exact equalities, is unchanged.
    """
    result, pending = inputs.clone(), torch.arange(len(inputs), device=inputs.device)
    modes = itertools.product(_EXTRA_DIGITS, (torch.round, torch.floor, torch.ceil))
    for extra_digits, round_scaled in modes:
        if not len(pending):
            break
        rounded = problem.space.round_values(inputs[pending], extra_digits, round_scaled)
        is_feasible = problem.satisfies_input_constraints(rounded)
        result[pending[is_feasible]] = rounded[is_feasible]
        pending = pending[~is_feasible]
    return result
