"""The operators and functions of formulas. True is 1, false is 0, and undefined is NaN."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from steelyard.arrays import Array, is_text

CONSTANTS = {"pi": math.pi, "e": math.e}
MAX_OPERANDS = 1_000
# Numbers whose relative difference is at most this compare as equal.
COMPARISON_TOLERANCE = 1e-12
# A sum that is at most this fraction of its terms consists of rounding error, and becomes 0.
CANCELLATION_TOLERANCE = 2e-15


@dataclass(frozen=True)
class Function:
    """A function that formulas may call, with the bounds of its argument count."""

    implementation: Callable[..., Array]
    min_arguments: int = 1
    max_arguments: int = 1


def replace_infinities(values: Array) -> Array:
    """Return `values` with NaN for infinities, so that 1 / exp(1000) is undefined and not 0."""
    is_infinite = np.isinf(values)
    return np.where(is_infinite, np.nan, values) if is_infinite.any() else values


def propagate_nan(result: Array, *operands: Array) -> Array:
    """Return `result` as floats, with NaN wherever a numeric operand is NaN."""
    nan_masks = [np.isnan(operand) for operand in operands if not is_text(operand)]
    return np.where(reduce(np.logical_or, nan_masks, np.asarray(False)), np.nan, result)


def is_equal(left: Array, right: Array, tolerance: float = COMPARISON_TOLERANCE) -> Array:
    """Return where the operands differ by rounding at most. Text and integers compare exactly."""
    if is_text(left) or is_text(right):
        return np.asarray(left == right)
    is_close = np.abs(left - right) <= tolerance * np.abs(left)
    if is_close.any():
        is_close &= (left == right) | (left != np.rint(left)) | (right != np.rint(right))
    return np.asarray(is_close)


def _subtract(left: Array, right: Array) -> Array:
    return np.where(is_equal(left, right, CANCELLATION_TOLERANCE), 0.0, left - right)


def _select_branch(condition: Array, if_true: Array, if_false: Array) -> Array:
    return propagate_nan(np.where(condition != 0, if_true, if_false), condition)


def _compute_power(base: Array, exponent: Array) -> Array:
    # IEEE 754 has NaN ** 0 == 1 ** NaN == 1.
    return propagate_nan(np.power(base, exponent), base, exponent)


def _compute_logarithm(value: Array, base: Array | None = None) -> Array:
    result: Array = (
        np.log(value) if base is None else np.log(value) / replace_infinities(np.log(base))
    )
    return result


def _round_to_digits(value: Array, digits: Array | float = 0.0) -> Array:
    scale = 10.0 ** np.abs(digits)
    rounded = np.where(digits < 0, np.rint(value / scale) * scale, np.rint(value * scale) / scale)
    # Scaling overflows only when there are more digits than the value has.
    rounded = np.where(np.isfinite(rounded), rounded, np.where(digits < 0, 0 * value, value))
    return np.where(digits % 1 == 0, rounded, np.nan)


def _test_membership(value: Array, *options: Array) -> Array:
    is_member = reduce(np.logical_or, (is_equal(value, option) for option in options))
    return propagate_nan(is_member, value, *options)


def _create_variadic_function(binary_function: np.ufunc) -> Function:
    return Function(lambda *values: reduce(binary_function, values), 2, MAX_OPERANDS)


COMPARISONS: dict[str, Callable[[Array, Array], Array]] = {
    "<": lambda left, right: (left < right) & ~is_equal(left, right),
    "<=": lambda left, right: (left <= right) | is_equal(left, right),
    ">": lambda left, right: (left > right) & ~is_equal(left, right),
    ">=": lambda left, right: (left >= right) | is_equal(left, right),
    "==": is_equal,
    "!=": lambda left, right: ~is_equal(left, right),
}

OPERATORS: dict[str, Callable[..., Array]] = {
    "+": lambda left, right: _subtract(left, -right),
    "-": _subtract,
    "*": np.multiply,
    "/": np.divide,
    "//": np.floor_divide,
    "%": np.mod,
    "**": _compute_power,
    "sign +": np.positive,
    "sign -": np.negative,
    "not": lambda condition: propagate_nan(condition == 0, condition),
    "and": lambda left, right: _select_branch(left, right, left),
    "or": lambda left, right: _select_branch(left, left, right),
    "if": lambda if_true, condition, if_false: _select_branch(condition, if_true, if_false),
    "in": _test_membership,
}

_NUMPY_FUNCTION_NAMES = (
    *("abs", "sign", "floor", "ceil", "trunc", "sqrt", "cbrt"),
    *("exp", "expm1", "log10", "log2", "log1p", "degrees", "radians"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "arcsin", "arccos", "arctan"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "arcsinh", "arccosh", "arctanh"),
)

FUNCTIONS: dict[str, Function] = {
    **{name: Function(getattr(np, name)) for name in _NUMPY_FUNCTION_NAMES},
    "ln": Function(np.log),
    "log": Function(_compute_logarithm, 1, 2),
    "round": Function(_round_to_digits, 1, 2),
    "pow": Function(_compute_power, 2, 2),
    "atan2": Function(np.arctan2, 2, 2),
    "arctan2": Function(np.arctan2, 2, 2),
    "clip": Function(np.clip, 3, 3),
    "where": Function(_select_branch, 3, 3),
    "min": _create_variadic_function(np.minimum),
    "max": _create_variadic_function(np.maximum),
    "hypot": _create_variadic_function(np.hypot),
}
