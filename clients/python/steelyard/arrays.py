"""The type of the NumPy arrays that hold a column of numbers or of text."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def is_text(array: Array) -> bool:
    """Return whether `array` holds text rather than numbers."""
    return array.dtype.kind in "OUT"
