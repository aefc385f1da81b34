"""Read the columns of a pandas DataFrame, without importing pandas."""

from typing import Any, Protocol

from steelyard.names import normalize_name
from steelyard.tables.cells import Cell, convert_to_cell
from steelyard.tables.limits import check_table_size


class DataFrame(Protocol):
    """The subset of the `pandas.DataFrame` interface that the reader uses."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def index(self) -> Any: ...

    def items(self) -> Any: ...


def read_dataframe(dataframe: DataFrame) -> tuple[list[str], list[list[Cell]]]:
    """Return the headers and the cells of each column.

    Index levels become the first columns, except for unnamed integer levels (row counters).
    """
    check_table_size(*dataframe.shape)
    columns = [(_format_header(label), series) for label, series in dataframe.items()]
    headers = {header for header, _ in columns}
    index_columns = []
    for level_index, name in enumerate(dataframe.index.names):
        level = dataframe.index.get_level_values(level_index)
        header = "index" if name is None else _format_header(name)
        if (name is not None or level.dtype.kind not in "iu") and header not in headers:
            index_columns.append((header, level))
    columns = index_columns + columns
    return [header for header, _ in columns], [_convert_series(series) for _, series in columns]


def _format_header(label: object) -> str:
    parts = label if isinstance(label, tuple) else (label,)
    return normalize_name(" ".join(str(part) for part in parts if part is not None))


def _convert_series(series: Any) -> list[Cell]:
    values = series.tolist()
    if series.dtype.kind == "f" and series.dtype.itemsize < 8:
        # Widening the float32 nearest to 4.1 would give 4.099999904632568. Its text is "4.1".
        values = series.to_numpy(f"f{series.dtype.itemsize}", na_value=0).astype(str).tolist()
        values = list(map(float, values))
    pairs = zip(values, series.isna().tolist(), strict=True)
    return ["" if is_missing else convert_to_cell(value) for value, is_missing in pairs]
