"""Batches of sets of different sizes, such as the Pareto fronts of several scenarios."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class PackedRows:
    """The rows that a mask (B, N) selects, moved to the start of each batch entry.

    `indices` (B, K) are their positions where `is_valid` (B, K), and `counts` are on the host.
    """

    mask: Tensor
    indices: Tensor
    is_valid: Tensor
    counts: list[int]

    @classmethod
    def from_mask(cls, mask: Tensor) -> Self:
        """Return the packing of the true entries of `mask` (B, N), in their order."""
        counts = mask.sum(1)
        host_counts: list[int] = counts.tolist()
        is_valid = torch.arange(max(host_counts, default=0), device=mask.device) < counts[:, None]
        indices = torch.zeros_like(is_valid, dtype=torch.long)
        return cls(
            mask, indices.masked_scatter_(is_valid, mask.nonzero()[:, 1]), is_valid, host_counts
        )

    def pack_rows(self, values: Tensor, padding: float = torch.nan) -> Tensor:
        """Return the selected rows (B, K, m) of `values` (B, N, m), followed by `padding`."""
        rows = values.gather(1, self.indices[..., None].expand(-1, -1, values.shape[-1]))
        return rows.masked_fill_(~self.is_valid[..., None], padding)

    def unpack_values(self, packed_values: Tensor, defaults: Tensor) -> Tensor:
        """Return `defaults` (B, N), with `packed_values` (B, K) at the selected positions."""
        return defaults.contiguous().masked_scatter(self.mask, packed_values[self.is_valid])


def split_padded_batch(
    row_counts: Sequence[int], column_counts: Sequence[int], block_size: int
) -> Iterator[tuple[slice, int, int]]:
    """Yield consecutive entries of a batch, with their largest row count and column count.

    The padded matrices of each group have at most `block_size` elements, unless it has one entry.
    """
    start = max_rows = max_columns = 0
    for index, (row_count, column_count) in enumerate(zip(row_counts, column_counts, strict=True)):
        rows, columns = max(max_rows, row_count), max(max_columns, column_count)
        if index > start and (index + 1 - start) * rows * max(1, columns) > block_size:
            yield slice(start, index), max_rows, max_columns
            start, rows, columns = index, row_count, column_count
        max_rows, max_columns = rows, columns
    if row_counts:
        yield slice(start, len(row_counts)), max_rows, max_columns


def split_range(count: int, block_count: int) -> list[slice]:
    """Return consecutive slices of at most `block_count` (at least one) that cover `count`."""
    step = max(1, block_count)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]
