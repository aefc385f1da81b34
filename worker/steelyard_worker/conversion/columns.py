"""Conversion between named arrays and the columns of a float tensor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from google.protobuf.struct_pb2 import Value
from torch import Tensor

from steelyard_store.columns import Array, Arrays, is_text, stack_rows

UNKNOWN_LEVEL = -1


@dataclass(frozen=True)
class ColumnEncoder:
    """Maps k named arrays to tensor columns. A column with `levels` holds indices into them."""

    names: Sequence[str]
    levels: Mapping[str, Array] = field(default_factory=dict)

    def encode_columns(self, arrays: Mapping[str, Array], row_count: int) -> Tensor:
        """Return the tensor (row_count, k) of `arrays`.

        A spec update can remove a choice. A removed text is encoded as `UNKNOWN_LEVEL`, and a
        removed number as a fractional index. Text in a numeric column is NaN.
        """
        encoded = np.empty((row_count, len(self.names)))
        for column, name in enumerate(self.names):
            levels = self.levels.get(name)
            if levels is not None and is_text(levels):
                indices = {text: index for index, text in enumerate(levels)}
                encoded[:, column] = [indices.get(text, UNKNOWN_LEVEL) for text in arrays[name]]
                continue
            numbers = _replace_text_with_nan(arrays[name])
            if levels is not None:
                numbers = _interpolate(numbers, levels, np.arange(len(levels)))
            encoded[:, column] = numbers
        return torch.from_numpy(encoded)

    def encode_rows(self, rows: Sequence[Mapping[str, Value]]) -> Tensor:
        """Return the tensor (n, k) of n protobuf maps. A missing number is NaN."""
        return self.encode_columns(stack_rows(rows, self.names), len(rows))

    def decode_columns(self, encoded: Tensor) -> Arrays:
        """Return the named arrays (...) of the tensor `encoded` (..., k)."""
        arrays = {}
        columns = np.moveaxis(encoded.cpu().numpy(), -1, 0)
        for name, column in zip(self.names, columns, strict=True):
            levels = self.levels.get(name)
            if levels is None:
                arrays[name] = column
            elif is_text(levels):
                arrays[name] = levels.astype(str)[column.astype(int)]
            else:
                arrays[name] = _interpolate(column, np.arange(len(levels)), levels)
        return arrays

    def is_decodable(self, encoded: Tensor) -> Tensor:
        """Return the mask (n,) of the rows of `encoded` (n, k) without NaN or `UNKNOWN_LEVEL`."""
        text_columns = [
            column
            for column, name in enumerate(self.names)
            if name in self.levels and is_text(self.levels[name])
        ]
        return (encoded[:, text_columns] != UNKNOWN_LEVEL).all(-1) & ~encoded.isnan().any(-1)


def _replace_text_with_nan(array: Array) -> Array:
    if not is_text(array):
        return array
    return np.array([np.nan if isinstance(cell, str) else cell for cell in array], np.float64)


def _interpolate(x: Array, knot_x: Array, knot_y: Array) -> Array:
    """Interpolate linearly, and extrapolate with the mean slope, so that the map is invertible."""
    clipped_x = np.clip(x, knot_x[0], knot_x[-1])
    slope = (knot_y[-1] - knot_y[0]) / (knot_x[-1] - knot_x[0]) if len(knot_x) > 1 else 1.0
    return np.asarray(np.interp(clipped_x, knot_x, knot_y) + (x - clipped_x) * slope)
