"""Arranging the rows of a table as designs by scenarios."""

from collections.abc import Iterable, Mapping

import numpy as np

from steelyard_store.columns import Array
from steelyard_store.specs.replicates import find_conflicting_groups, is_replicate_header


class ScenarioPivot:
    """The design and the scenario of each of n rows. A cell is one design in one scenario.

    Rows of one cell are replicates, unless one of `other_columns` shows that they are different
    designs: such a column is added to the design's keys.

    Attributes:
        design_ids: The design of each row, (n,).
        inferred_headers: The `other_columns` that identify a design too.
    """

    def __init__(
        self,
        design_keys: Iterable[Array],
        scenario_keys: list[Array],
        other_columns: Mapping[str, Array],
    ) -> None:
        self._scenario_ids = _assign_group_ids(scenario_keys)
        self.scenario_count = int(self._scenario_ids.max()) + 1
        self.design_ids = _assign_group_ids([np.zeros_like(self._scenario_ids), *design_keys])
        self.inferred_headers: list[str] = []
        for header, cells in other_columns.items():
            if self._count_cells(self.design_ids) == len(cells):
                break
            design_ids = _assign_group_ids([self.design_ids, cells])
            splits_cells = self._count_cells(design_ids) > self._count_cells(self.design_ids)
            # A run's id or another result varies with the scenario, and leaves no design complete.
            is_design_column = self.find_complete_rows(design_ids).mean() >= 0.5
            if splits_cells and is_design_column and not is_replicate_header(header):
                self.design_ids = design_ids
                self.inferred_headers.append(header)
        _, self._first_indices, self._cell_indices = np.unique(
            self._get_cell_ids(self.design_ids), return_index=True, return_inverse=True
        )

    def find_complete_rows(self, design_ids: Array) -> Array:
        """Return which rows (n,) belong to a design that has a row for every scenario."""
        cell_ids = np.unique(self._get_cell_ids(design_ids))
        is_complete = np.bincount(cell_ids // self.scenario_count) == self.scenario_count
        return np.asarray(is_complete[design_ids])

    def find_conflicting_rows(self, values: Array) -> Array:
        """Return which rows (n,) are in a cell whose `values` (n,) differ about a thousandfold."""
        return np.isin(self._cell_indices, find_conflicting_groups(self._cell_indices, values))

    def arrange_values(self, values: Array, is_kept: Array, average: bool) -> Array:
        """Return `values` (n,) as (design_count, scenario_count), for the kept, whole designs.

        A cell holds the mean of its rows if `average` is set, and otherwise its first row's value.
        """
        cells = values[self._first_indices]
        if average:
            cells = np.bincount(self._cell_indices, values) / np.bincount(self._cell_indices)
        return np.asarray(cells[is_kept[self._first_indices]].reshape(-1, self.scenario_count))

    def _get_cell_ids(self, design_ids: Array) -> Array:
        return np.asarray(design_ids * self.scenario_count + self._scenario_ids)

    def _count_cells(self, design_ids: Array) -> int:
        return len(np.unique(self._get_cell_ids(design_ids)))


def _assign_group_ids(keys: list[Array]) -> Array:
    """Return consecutive ids (n,) that are equal where all `keys`, each (n,), are equal."""
    group_ids = np.zeros(len(keys[0]), dtype=np.int64)
    for key in keys:
        levels, level_indices = np.unique(key, return_inverse=True)
        _, group_ids = np.unique(group_ids * len(levels) + level_indices, return_inverse=True)
    return group_ids
