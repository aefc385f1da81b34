"""Splitting a table that is too wide for a terminal or a printed page."""

from collections.abc import Sequence


def split_columns(widths: Sequence[int], key_count: int, max_width: int) -> list[list[int]]:
    """Return the column indices of each part. Every part repeats the first `key_count` columns.

    The parts are as few as fit in `max_width`, and the widest is as narrow as that allows.
    """
    available_width = max(max_width - sum(widths[:key_count]), 1)
    part_count = len(_fill_parts(widths, key_count, available_width))
    candidates = (_fill_parts(widths, key_count, limit) for limit in range(available_width + 1))
    parts = next(parts for parts in candidates if len(parts) == part_count)
    return [[*range(key_count), *part] for part in parts]


def _fill_parts(widths: Sequence[int], key_count: int, limit: int) -> list[list[int]]:
    """A column that is wider than `limit` gets a part of its own."""
    parts: list[list[int]] = [[]]
    used_width = 0
    for index in range(key_count, len(widths)):
        if parts[-1] and used_width + widths[index] > limit:
            parts.append([])
            used_width = 0
        parts[-1].append(index)
        used_width += widths[index]
    return parts
