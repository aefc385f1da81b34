"""Size limits of a table, enforced by both the reader and the service."""

from steelyard.errors import InvalidArgumentError

MAX_ROWS = 200_000
MAX_COLUMNS = 1_000
MAX_CELLS = 30_000_000
MAX_BYTES = 256 * 2**20
MAX_CELL_LENGTH = 10_000
# The header must be among this many non-blank rows at the start of the file.
HEADER_SEARCH_ROWS = 200


def check_table_size(row_count: int, column_count: int) -> None:
    """Raise `InvalidArgumentError` if the table has too many rows, columns or cells."""
    check_limit(row_count, MAX_ROWS, "rows")
    check_limit(column_count, MAX_COLUMNS, "columns")
    check_limit(row_count * column_count, MAX_CELLS, "cells")


def check_limit(count: int, limit: int, unit: str) -> None:
    """Raise `InvalidArgumentError` if `count` exceeds `limit`. `unit` names what is counted."""
    if count > limit:
        raise InvalidArgumentError(
            f"The table has more than {limit:,} {unit}, which is the limit. Remove what the "
            "choice does not need."
        )
