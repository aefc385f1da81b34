"""Conversion between protobuf tables or values and NumPy arrays of floats or of text."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
from google.protobuf.struct_pb2 import Value

from steelyard.arrays import Array as Array
from steelyard.arrays import is_text as is_text
from steelyard.errors import InvalidArgumentError
from steelyard.v1.session_pb2 import Column, Table

Arrays: TypeAlias = dict[str, Array]


def column_to_array(column: Column) -> Array:
    """Return the cells of `column` as an object array of text or as a float64 array."""
    if column.texts:
        return np.array(column.texts, dtype=object)
    return np.array(column.numbers, dtype=np.float64)


def table_to_arrays(table: Table) -> Arrays:
    """Return one array per column of `table`, by column name."""
    return {column.name: column_to_array(column) for column in table.columns}


def arrays_to_table(arrays: Mapping[str, Array]) -> Table:
    """Return a table with one column per one-dimensional array."""
    table = Table()
    for name, array in arrays.items():
        column = table.columns.add(name=name)
        cells = column.texts if is_text(array) else column.numbers
        cells.extend(array.tolist())
    return table


def count_rows(table: Table) -> int:
    """Return the row count, after checking that `table` is rectangular with unique column names."""
    lengths = {len(column.numbers) + len(column.texts) for column in table.columns}
    if table.rows:
        lengths.add(len(table.rows))
    if len(lengths) > 1:
        raise InvalidArgumentError(
            "All columns of a table, and its `rows`, must have the same length, got lengths from "
            f"{min(lengths):,} to {max(lengths):,}."
        )
    name_counts = Counter(column.name for column in table.columns)
    for column in table.columns:
        if column.numbers and column.texts:
            raise InvalidArgumentError(
                f'Column "{column.name:.80}" must hold either numbers or texts, got both.'
            )
        if name_counts[column.name] > 1:
            raise InvalidArgumentError(
                f'Column names must be unique, got "{column.name:.80}" more than once.'
            )
    return max(lengths, default=0)


def get_cell(column: Column, row_index: int) -> float | str:
    """Return the text or number at `row_index` of `column`."""
    return column.texts[row_index] if column.texts else column.numbers[row_index]


def encode_values(cells: Iterable[tuple[str, float | str]]) -> dict[str, Value]:
    """Return (name, cell) pairs as protobuf values by name, omitting non-finite numbers."""
    return {
        name: Value(string_value=cell) if isinstance(cell, str) else Value(number_value=cell)
        for name, cell in cells
        if isinstance(cell, str) or math.isfinite(cell)
    }


def encode_row(arrays: Mapping[str, Array], row_index: int) -> dict[str, Value]:
    """Return one row of `arrays` as protobuf values by name, omitting non-finite numbers."""
    return encode_values((name, array[row_index]) for name, array in arrays.items())


def decode_value(value: Value) -> float | str:
    """Return the text or number in `value`: 1 or 0 for a Boolean, and NaN for any other type."""
    match value.WhichOneof("kind"):
        case "string_value":
            return value.string_value
        case "number_value":
            return value.number_value
        case "bool_value":
            return float(value.bool_value)
    return math.nan


def values_to_array(values: Iterable[Value]) -> Array:
    """Return an object array if any of `values` is text, and otherwise a float64 array."""
    cells = [decode_value(value) for value in values]
    has_text = any(isinstance(cell, str) for cell in cells)
    return np.array(cells, dtype=object if has_text else np.float64)


def stack_rows(rows: Sequence[Mapping[str, Value]], names: Iterable[str]) -> Arrays:
    """Return one array of shape (len(rows),) per name, with NaN where a row lacks the name."""
    # Indexing a protobuf map would insert the missing key.
    return {name: values_to_array(row.get(name, Value()) for row in rows) for name in names}


def validate_values(
    values: Mapping[str, Value], names: Iterable[str], choices_by_name: Arrays, location: str
) -> None:
    """Require a value for each name: one of its choices if those are text, else a finite number.

    `location` identifies `values` in error messages, such as "baseline" or "Row 7".
    """
    for name in names:
        if name not in values:
            raise InvalidArgumentError(f'{location} has no value for "{name}". Add one.')
        value = decode_value(values[name])
        if name in choices_by_name and is_text(choices_by_name[name]):
            choices = dict.fromkeys(choices_by_name[name])
            if value not in choices:
                raise InvalidArgumentError(
                    f'{location}: "{name}" must be one of {", ".join(choices)}, got {value!r:.80}.'
                )
        elif isinstance(value, str) or not math.isfinite(value):
            raise InvalidArgumentError(f'{location}: "{name}" must be a number, got {value!r:.80}.')
