"""Finding a row of an earlier table in a later one, which may be reordered or corrected."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache

import numpy as np

from steelyard.names import find_column_index
from steelyard.v1.session_pb2 import Table
from steelyard_store.columns import Array, column_to_array, is_text
from steelyard_store.specs.row_screening import get_row_numbers

# Columns identify rows if this fraction of the rows is distinct in them. Names may repeat a little.
MIN_DISTINCT_FRACTION = 0.9


class RowMatcher:
    """Matches the cells of earlier rows with the rows of `table` at `row_indices`."""

    def __init__(self, table: Table, row_indices: Array) -> None:
        self._row_numbers = get_row_numbers(table)[row_indices]
        headers = [column.name for column in table.columns]

        @cache
        def get_column(name: str) -> Array | None:
            index = find_column_index(name, headers)
            return None if index is None else column_to_array(table.columns[index])[row_indices]

        @cache
        def is_identifying(names: tuple[str, ...]) -> bool:
            columns = [
                column.tolist() for name in names if (column := get_column(name)) is not None
            ]
            return len(set(zip(*columns, strict=True))) >= MIN_DISTINCT_FRACTION * len(row_indices)

        self._get_column, self._is_identifying = get_column, is_identifying

    def find_row(
        self,
        cells: Mapping[str, float | str],
        row_number: int,
        variable_names: Collection[str],
        result_names: Collection[str],
    ) -> int | None:
        """Return the index in `row_indices` of the row that had `cells` at `row_number`, or None.

        It is an equal row, or else the only one with the same identifying cells: the variables,
        texts, or numbers. If no columns identify rows, it is the row with the same number, provided
        that half of its cells are unchanged.
        """
        cells = {name: cell for name, cell in cells.items() if self._get_column(name) is not None}
        if not cells:
            return None
        same_row = np.flatnonzero(self._row_numbers == row_number)
        all_rows = np.arange(len(self._row_numbers))
        for indices in (same_row, all_rows):
            if len(matches := self._filter_rows(indices, cells, cells)):
                return int(matches[0])
        labels = [name for name in cells if name not in result_names]
        texts = [name for name in cells if isinstance(cells[name], str)]
        results = [name for name in cells if name in result_names]
        keys = [[name for name in cells if name in variable_names], texts]
        keys += [[name] for name in texts if name not in variable_names]
        for index, _ in self._iterate_unique_matches(cells, keys):
            return index
        # A numeric id can be a renumbered index, so the row's other cells have to confirm it.
        numeric_keys = [labels, *([name] for name in labels if name not in variable_names)]
        if not any(map(self._is_key, keys + numeric_keys)):
            is_same = 2 * self._count_equal_cells(same_row, cells, cells) >= len(cells)
            return int(same_row[0]) if is_same else None
        equal_counts = {}
        for index, key in self._iterate_unique_matches(cells, [*numeric_keys, results]):
            row, other_labels = np.array([index]), set(labels).difference(key)
            if other_labels:
                equal_count = self._count_equal_cells(row, cells, other_labels)
                is_confirmed = 2 * equal_count >= len(other_labels)
            else:
                is_confirmed = not all(map(self._is_row_counter, key))
            if is_confirmed or self._count_equal_cells(row, cells, results):
                equal_counts[index] = self._count_equal_cells(row, cells, cells)
        return max(equal_counts, key=equal_counts.__getitem__, default=None)

    def _is_key(self, names: list[str]) -> bool:
        return bool(names) and self._is_identifying(tuple(sorted(names)))

    def _is_row_counter(self, name: str) -> bool:
        column = self._get_column(name)
        return column is not None and not is_text(column) and bool((np.diff(column) == 1).all())

    def _iterate_unique_matches(
        self, cells: Mapping[str, float | str], keys: Iterable[list[str]]
    ) -> Iterator[tuple[int, list[str]]]:
        """Yield (index, key) for each identifying key in which exactly one row equals `cells`."""
        for key in filter(self._is_key, keys):
            matches = self._filter_rows(np.arange(len(self._row_numbers)), cells, key)
            if len(matches) == 1:
                yield int(matches[0]), key

    def _count_equal_cells(
        self, indices: Array, cells: Mapping[str, float | str], names: Iterable[str]
    ) -> int:
        return sum(len(self._filter_rows(indices, cells, [name])) for name in names)

    def _filter_rows(
        self, indices: Array, cells: Mapping[str, float | str], names: Collection[str]
    ) -> Array:
        """Return those of `indices` whose rows equal `cells` in the columns `names`."""
        for name in names:
            column, cell = self._get_column(name), cells[name]
            if column is None or is_text(column) != isinstance(cell, str):
                return indices[:0]
            indices = indices[column[indices] == cell]
        return indices
