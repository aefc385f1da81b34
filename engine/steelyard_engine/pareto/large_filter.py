"""The non-dominated filter for one large set with many objectives, on the CPU.

Few such points are dominated, so nearly all pairs must be ruled out. The prefix bitsets of
`pareto.bitsets` do so fastest in the objectives in which a point is best: after three or four of
them, usually no candidate dominator is left.
"""

import numpy as np
from numpy.typing import NDArray

from steelyard_engine.numerics.padding import split_range
from steelyard_engine.pareto.bitsets import BLOCK_POINT_COUNT, WORD_SIZE, count_words

Indices = NDArray[np.intp]

# The bitsets of this many rows fit in the CPU cache.
_ROW_COUNT = 4096
# Rows without candidates are dropped after each objective from this one on.
_MIN_INTERSECTION_COUNT = 3


def filter_by_bitsets(losses: NDArray[np.float64], keep_duplicates: bool) -> NDArray[np.bool_]:
    """Return the mask (N,) of the minimal rows of `losses` (N, m), in linear memory."""
    row_count = len(losses)
    ranks = np.stack([_compute_max_ranks(column) for column in losses.T])
    # Only a row with a lower sum of ranks dominates, and the first duplicate counts as lower.
    rank_sums = ranks.sum(0)
    order = np.argsort(rank_sums, kind="stable")
    sum_ranks = _compute_max_ranks(rank_sums[order]) if keep_duplicates else np.arange(row_count)
    ranks = np.concatenate([ranks[:, order], sum_ranks[None]])
    # Row i of `cells` locates each point's i-th best rank in an array of shape (m + 1, N).
    axes = np.argsort(ranks.T.copy(), axis=1).T
    cells = np.ascontiguousarray(axes * row_count + np.take_along_axis(ranks, axes, 0))

    is_minimal, pending = np.ones(row_count, dtype=bool), np.arange(row_count)
    while len(pending):
        tables, table_rows = _build_prefix_tables(ranks[:, pending[:BLOCK_POINT_COUNT]], row_count)
        for part in split_range(len(pending), _ROW_COUNT):
            is_minimal[_find_dominated_rows(tables, table_rows, cells, pending[part])] = False
        pending = pending[BLOCK_POINT_COUNT:]
        pending = pending[is_minimal[pending]]
    return is_minimal[np.argsort(order)]


def _compute_max_ranks(values: NDArray[np.float64]) -> Indices:
    """Return the number of other `values` that are at most each one."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(counts.cumsum()[inverse] - 1)


def _build_prefix_tables(
    block_ranks: Indices, row_count: int
) -> tuple[NDArray[np.uint64], NDArray[np.unsignedinteger]]:
    """Return the prefix bitsets of a block (m + 1, K), and which one each cell selects."""
    axis_count, point_count = block_ranks.shape
    block_ranks[-1] += 1  # The sum of ranks must be strictly lower.
    orders = np.argsort(block_ranks, axis=1)[..., None]
    tables = np.zeros((axis_count, point_count + 1, count_words(point_count)), dtype=np.uint64)
    bits = np.uint64(1) << (orders % WORD_SIZE).astype(np.uint64)
    np.put_along_axis(tables[:, 1:], orders // WORD_SIZE, bits, axis=2)
    np.cumsum(tables, axis=1, out=tables)
    gaps = np.diff(np.sort(block_ranks), prepend=0, append=row_count).ravel().astype(np.intp)
    table_rows = np.arange(len(gaps), dtype=np.min_scalar_type(len(gaps))).repeat(gaps)
    return tables.reshape(len(gaps), -1), table_rows


def _find_dominated_rows(
    tables: NDArray[np.uint64],
    table_rows: NDArray[np.unsignedinteger],
    cells: Indices,
    rows: Indices,
) -> Indices:
    dominators = tables.take(table_rows.take(cells[0].take(rows)), axis=0)
    for count, next_cells in enumerate(cells[1:], 2):
        dominators &= tables.take(table_rows.take(next_cells.take(rows)), axis=0)
        if count >= _MIN_INTERSECTION_COUNT or count == len(cells):
            is_open = np.flatnonzero(np.bitwise_or.reduce(dominators.T.copy()))
            rows, dominators = rows.take(is_open), dominators.take(is_open, axis=0)
            if not len(rows):
                break
    return rows
