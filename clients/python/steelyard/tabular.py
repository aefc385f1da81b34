"""Flat records of the SDK's values, as a pandas DataFrame and as a table in Jupyter."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from steelyard.names import RESERVED_SUFFIX

if TYPE_CHECKING:
    import pandas

Record = dict[str, Any]
"""Maps column names to scalars."""

MAX_DISPLAYED_ROWS = 60
MAX_DISPLAYED_TEXT_LENGTH = 80


class Tabular:
    """The base class of a value that has one flat record per item."""

    def iterate_records(self) -> Iterator[Record]:
        """Yield the rows of `to_dataframe`, as dicts."""
        raise NotImplementedError

    def to_dataframe(self) -> "pandas.DataFrame":
        """Return a DataFrame of scalar columns. It requires pandas."""
        from steelyard.extras import require_extra

        with require_extra("notebook"):
            import pandas

        records = list(self.iterate_records())
        return pandas.DataFrame(records, columns=merge_column_orders(records))

    def _list_captions(self) -> Iterable[str]:
        """Return the sentences that Jupyter shows below the table."""
        return ()

    def _repr_html_(self) -> str:
        from steelyard.formatting import format_rows
        from steelyard.markup import create_table, create_tag, create_tags, serialize_html

        records = list(islice(self.iterate_records(), MAX_DISPLAYED_ROWS + 1))
        captions = list(self._list_captions())
        if len(records) > MAX_DISPLAYED_ROWS:
            captions.append(f"The first {MAX_DISPLAYED_ROWS} rows. to_dataframe() has them all.")
        names, rows = format_rows(align_records(records[:MAX_DISPLAYED_ROWS], ""))
        texts = ([cell[:MAX_DISPLAYED_TEXT_LENGTH] for cell in row] for row in rows)
        table = create_table(names, texts) if names else create_tag("p", "No rows.")
        # The classes stop Jupyter from typesetting text between two dollar signs as TeX.
        selector = "div.tex2jax_ignore mathjax_ignore"
        return serialize_html(create_tag(selector, table, create_tags("p", captions)))


def merge_column_orders(records: Iterable[Mapping[str, Any]]) -> list[str]:
    """Return all column names. One that earlier records lack comes after its own predecessor."""
    names: list[str] = []
    for keys in dict.fromkeys(map(tuple, records)):
        known_names = set(names)
        for index, name in enumerate(keys):
            if name not in known_names:
                names.insert(names.index(keys[index - 1]) + 1 if index else 0, name)
    return names


def align_records(records: Sequence[Mapping[str, Any]], fill_value: object) -> list[Record]:
    """Return the records with the same columns. `fill_value` replaces absent values and None."""
    names = merge_column_orders(records)
    return [
        {name: fill_value if record.get(name) is None else record[name] for name in names}
        for record in records
    ]


def merge_columns(
    leading: Mapping[str, Any], user_values: Mapping[str, Any], trailing: Mapping[str, Any]
) -> Record:
    """Return the user's columns between ours. On a name collision, our column is renamed."""

    def rename_collisions(columns: Mapping[str, Any]) -> Record:
        renamed = {}
        for name, value in columns.items():
            while name in user_values:
                name += RESERVED_SUFFIX
            renamed[name] = value
        return renamed

    return rename_collisions(leading) | dict(user_values) | rename_collisions(trailing)
