"""Evaluating the postfix instructions of a formula on arrays."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from steelyard.arrays import Array, is_text
from steelyard.formulas.operations import (
    COMPARISONS,
    FUNCTIONS,
    OPERATORS,
    propagate_nan,
    replace_infinities,
)
from steelyard.formulas.parser import Instruction, fold_instructions

# The violation of `x < 1` at x = 1: below any real distance, yet still positive in float32.
_BOUNDARY_VIOLATION = 1e-30


class _ValueWithMargin(NamedTuple):
    """A result and, for a condition, its signed distance from the boundary: positive if true."""

    value: Array
    margin: Array


def compute_value(instructions: Sequence[Instruction], values: Mapping[str, Array]) -> Array:
    """Return the formula's result for the named `values`, with NaN where it is undefined."""
    with np.errstate(all="ignore"):
        return fold_instructions(
            instructions,
            lambda instruction, operands: _execute_instruction(instruction, operands, values),
        )


def compute_violation(instructions: Sequence[Instruction], values: Mapping[str, Array]) -> Array:
    """Return 0 where the condition is true, its distance from true elsewhere, NaN if undefined."""

    def visit_instruction(
        instruction: Instruction, operands: list[_ValueWithMargin]
    ) -> _ValueWithMargin:
        value = _execute_instruction(instruction, [operand.value for operand in operands], values)
        return _ValueWithMargin(value, _compute_margin(instruction, operands))

    with np.errstate(all="ignore"):
        truth_value, margin = fold_instructions(instructions, visit_instruction)
        distance = np.where(margin < 0, np.nan_to_num(-margin), _BOUNDARY_VIOLATION)
        return propagate_nan(np.where(truth_value != 0, 0.0, distance), truth_value)


def _execute_instruction(
    instruction: Instruction, operands: list[Array], values: Mapping[str, Array]
) -> Array:
    match instruction.kind:
        case "number":
            return np.asarray(float(instruction.lexeme))
        case "text":
            return np.asarray(instruction.lexeme)
        case "name" | "quoted":
            return values[instruction.lexeme]
        case "compare":
            results = (
                COMPARISONS[symbol](left, right)
                for symbol, left, right in _split_comparison_chain(instruction, operands)
            )
            return propagate_nan(reduce(np.logical_and, results), *operands)
        case "call":
            return replace_infinities(FUNCTIONS[instruction.lexeme].implementation(*operands))
    return replace_infinities(OPERATORS[instruction.kind](*operands))


def _split_comparison_chain(
    instruction: Instruction, operands: list[Array]
) -> Iterator[tuple[str, Array, Array]]:
    return zip(instruction.lexeme.split(), operands, operands[1:], strict=False)


def _compute_margin(instruction: Instruction, operands: list[_ValueWithMargin]) -> Array:
    values = [operand.value for operand in operands]
    match instruction.kind:
        case "compare":
            comparisons = _split_comparison_chain(instruction, values)
            slacks = (_compute_slack(*comparison) for comparison in comparisons)
            return reduce(_conjoin_margins, slacks)
        case "in":
            slacks = (_compute_slack("==", values[0], member) for member in values[1:])
            return reduce(np.fmax, slacks)
        case "not":
            return -operands[0].margin
        case "and":
            return _conjoin_margins(operands[0].margin, operands[1].margin)
        case "or":
            return -_conjoin_margins(-operands[0].margin, -operands[1].margin)
    return np.asarray(np.nan)


def _compute_slack(symbol: str, left: Array, right: Array) -> Array:
    if is_text(left):
        return np.where(COMPARISONS[symbol](left, right), 1.0, -1.0)
    difference: Array = right - left
    if symbol in ("==", "!="):
        difference = np.abs(difference)
    return difference if symbol in ("<", "<=", "!=") else -difference


def _conjoin_margins(left: Array, right: Array) -> Array:
    """Sum negative margins, so that a search sees progress on either. A NaN margin is ignored."""
    return np.where((left < 0) & (right < 0), left + right, np.fmin(left, right))
