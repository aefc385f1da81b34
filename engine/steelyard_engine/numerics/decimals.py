"""Rounding of sampled values to short decimals, which people read and type."""

from collections.abc import Callable

import torch
from torch import Tensor

_SIGNIFICANT_DIGITS = 6
# A value keeps at least the first, and at most the second, number of digits of its range.
_RANGE_DIGITS = (6, 8)


def round_to_decimals(
    values: Tensor,
    ranges: Tensor,
    is_logarithmic: Tensor,
    extra_digits: int = 0,
    round_scaled: Callable[[Tensor], Tensor] = torch.round,
) -> Tensor:
    """Return `values` (..., d) with about six significant digits, plus `extra_digits`.

    A value far from zero in a narrow range (d,) keeps more. A value near zero keeps fewer, unless
    its column `is_logarithmic` (d,).
    """
    magnitudes, range_magnitudes = (part.abs().log10().floor() for part in (values, ranges))
    min_decimals, max_decimals = (digits - 1 - range_magnitudes for digits in _RANGE_DIGITS)
    decimals = _SIGNIFICANT_DIGITS - 1 - magnitudes
    decimals = decimals.clamp(min_decimals, max_decimals.masked_fill(is_logarithmic, torch.inf))
    decimals += extra_digits
    # Only powers of ten from 1 to 10²² are exact, so the direction of scaling depends on the sign.
    multipliers, divisors = 10 ** decimals.clamp(0, 22), 10 ** (-decimals).clamp(0, 22)
    rounded = round_scaled(values * multipliers / divisors) * divisors / multipliers + 0.0
    return rounded.where(decimals.abs() <= 22, values)
