"""Tables that fit the width of an A4 page."""

from collections.abc import Iterable, Iterator, Sequence
from xml.etree.ElementTree import Element

from steelyard.column_layout import split_columns
from steelyard.markup import Content, create_table, create_tag

# Widths are in characters of the printed font of report.css.
PAGE_WIDTH = 88
COMPACT_PAGE_WIDTH = 102
CELL_PADDING = 3
# A longer text wraps between words, and a longer word between characters.
MAX_UNWRAPPED_TEXT_WIDTH = 14
MAX_UNWRAPPED_WORD_WIDTH = 30


def create_page_tables(
    headers: Sequence[Content],
    rows: Iterable[Sequence[Content]],
    key_column_count: int = 1,
    is_compact: bool = False,
) -> Iterator[Element]:
    """Yield a table in as many parts as its width requires. Each repeats the key columns."""
    cells = [[create_tag("span", cell) for cell in row] for row in (headers, *rows)]
    widths = [max(map(_estimate_width, column)) for column in zip(*cells, strict=True)]
    page_width = COMPACT_PAGE_WIDTH if is_compact else PAGE_WIDTH
    for indices in split_columns(widths, key_column_count, page_width):
        head, *body = ([row[index] for index in indices] for row in cells)
        yield create_tag("div.compact" if is_compact else "div", create_table(head, body))


def _estimate_width(cell: Element) -> int:
    widths = [0 if cell.find(".//img") is None else MAX_UNWRAPPED_TEXT_WIDTH]
    for text in cell.itertext():
        widths.append(min(len(text), MAX_UNWRAPPED_TEXT_WIDTH))
        widths += [min(len(word), MAX_UNWRAPPED_WORD_WIDTH) for word in text.split()]
    return max(widths) + CELL_PADDING
