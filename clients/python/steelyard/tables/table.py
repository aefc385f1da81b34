"""The result types of `read_table`."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Column:
    """A numeric or text column: exactly one of `numbers` and `texts` is set.

    A missing number is NaN, and missing text is "". The field names must equal those of the
    protobuf message `steelyard.v1.Column`, to which they are matched by name.
    """

    name: str
    unit: str = ""
    numbers: list[float] | None = None
    texts: list[str] | None = None


@dataclass(frozen=True)
class Table:
    """A parsed table with one design per row.

    `rows` holds the 1-based row number in the file of each design. `skipped_rows` holds the row
    numbers of the totals, notes, rows of types and repeated headers below the header.
    `hidden_rows` are those of `rows` that a workbook hides, which the service sets aside.
    """

    columns: list[Column]
    rows: list[int]
    skipped_rows: list[int] = field(default_factory=list)
    hidden_rows: list[int] = field(default_factory=list)
