"""Detecting markers: numbers such as -9999 or 1e30 that stand for a missing or failed value."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from steelyard.formatting import format_exact
from steelyard_store.columns import Array


@dataclass(frozen=True)
class MarkerConfig:
    """How far a number of a marker's form must be from the other values to be a marker.

    Attributes:
        code_ratio: For a code such as 9999, relative to the largest value of the same sign.
        penalty_ratio: For a power of ten or a huge number, relative to the largest magnitude.
        huge_magnitude: From here on, any digits have a marker's form.
        certain_penalty: From here on, a power of ten is a marker without values to compare with.
        certain_magnitude: From here on, any number is, such as the largest float32.
    """

    code_ratio: float = 3.0
    penalty_ratio: float = 1e4
    huge_magnitude: float = 1e20
    certain_penalty: float = 1e9
    certain_magnitude: float = 1e36


def _with_float32_roundings(numbers: list[float]) -> Array:
    return np.union1d(numbers, np.array(numbers, dtype=np.float32))


_NINES = [float("9" * count + tail) for count in range(2, 13) for tail in ("", ".9", ".99", ".999")]
_INTEGER_LIMITS = [-(2**15), 2**15 - 1, 2**16 - 1, -(2**31), 2**31 - 1, 2**32 - 1, 2**63]
_SIGNED_NINES = [*(x for x in _NINES if x > 100), *(-x for x in _NINES)]
# Longer runs of nines would round to a power of ten.
_SHORT_NINES = _with_float32_roundings([x for x in _SIGNED_NINES if abs(x) < 1e4])
_CODES = np.array([*_SIGNED_NINES, *_SHORT_NINES, -7777, -8888, *_INTEGER_LIMITS], dtype=float)
_POWERS_OF_TEN = _with_float32_roundings([float(f"1e{exponent}") for exponent in range(6, 36)])


def find_markers(
    values: Array, keep_values: Collection[float], config: MarkerConfig | None = None
) -> Array:
    """Return which of `values` (n,) have a marker's form and lie far outside the others."""
    config = config or MarkerConfig()
    levels = np.unique(values[np.isfinite(values) & (values != 0)])
    levels = levels[np.argsort(np.abs(levels))]
    is_code = np.isin(levels, _CODES)
    is_penalty = np.isin(np.abs(levels), _POWERS_OF_TEN) | (np.abs(levels) >= config.huge_magnitude)
    is_suspect = (is_code | is_penalty) & ~np.isin(levels, list(keep_values))
    if is_suspect.all() and len(levels):
        # Two powers of ten, such as 1e15 and 1e17, are the levels of a factor.
        has_no_scale = len(levels) == 1 or (len(levels) == 2 and is_code.any())
        is_suspect[0] = has_no_scale and _is_certain_marker(levels[0], config)
    ordinary = levels[~is_suspect]
    # Among prices such as 49 and 199, 999 is another price.
    has_prices = np.sum(ordinary % 10 >= 9) > len(ordinary) / 2
    low, high = ordinary.min(initial=0), ordinary.max(initial=0)
    markers = []
    for value, is_value_code in zip(levels[is_suspect], is_code[is_suspect], strict=True):
        if is_value_code and not (has_prices and value > 0):
            threshold = config.code_ratio * (high if value > 0 else -low)
        else:
            threshold = config.penalty_ratio * max(high, -low)
        if abs(value) > threshold:
            markers.append(value)
        else:
            low, high = min(low, value), max(high, value)
    return np.isin(values, markers)


def describe_marker(name: str, value: float) -> str:
    """Return the clause that says why a row or a result with this marker is not used."""
    return f'its "{name}" is {format_exact(value)}, which looks like a marker of a missing value'


def _is_certain_marker(value: float, config: MarkerConfig) -> bool:
    if value in _CODES:
        return value <= -999 or value >= 9999
    is_penalty = abs(value) in _POWERS_OF_TEN and abs(value) >= config.certain_penalty
    return is_penalty or abs(value) >= config.certain_magnitude
