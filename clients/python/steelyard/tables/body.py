"""Separate the design rows below the header from totals, notes and repeated headers.

Throughout, `numeric_columns` and `name_columns` are lists of column indices, and `preceding` holds
the rows above the row under test.
"""

import re
from collections import Counter
from collections.abc import Sequence

from steelyard.errors import InvalidArgumentError
from steelyard.tables.cells import Row, format_cell, is_blank
from steelyard.tables.header import has_numbers, is_comment
from steelyard.tables.numbers import is_number
from steelyard.tables.summary_statistics import (
    ALL_STATISTICS,
    compute_mean,
    find_outlier_columns,
    get_statistics_for_label,
    has_column_sum,
    is_summary_row,
)

_TOTAL_WORDS = r"totals?|sum|summe|gesamt|totale|totaal|somme|suma|合计|合計|итого"
TOTAL_LABEL = re.compile(rf"(?:grand |sub-? ?)?(?:{_TOTAL_WORDS})(?: ?\(.*\))?:?", re.IGNORECASE)
_TOTAL_KEYWORD = re.compile(rf"(?:{_TOTAL_WORDS})\b")
_MULTIPLE_WORDS = re.compile(r"[^\W\d]{2}:? \w")
_MAX_FOOTER_ROWS = 30
_SAMPLE_ROW_COUNT = 100
_MAX_SUBTOTALS = 1_000


def select_design_rows(header: Row, body: Sequence[Row]) -> list[Row]:
    """Return the rows of `body` that are designs, in their original order."""
    numeric_columns = _find_numeric_columns(body)
    rows = [row for row in body if not _is_heading_or_comment(row, header, numeric_columns)]
    name_columns = _find_name_columns(rows, numeric_columns)
    rows = _remove_totals(rows, numeric_columns, name_columns)
    return _remove_footer(rows, numeric_columns, name_columns)


def check_equal_row_lengths(header: Row, rows: Sequence[Row]) -> None:
    """Reject a row of a space-separated file whose cells cannot be assigned to the columns."""
    for row in rows:
        if len(row.cells) != len(header.cells):
            raise InvalidArgumentError(
                f"Row {row.number} has {len(row.cells)} cells, but the header has "
                f"{len(header.cells)}. In a space-separated file, write NaN for a missing value, "
                "and put quotes around text that contains a space."
            )


def check_row_lengths(names: Sequence[str], rows: Sequence[Row]) -> None:
    """Reject a row that is longer than the header, if its cells may be shifted to the right."""
    long_rows = [row for row in rows if len(row.cells) > len(names)]
    if not long_rows:
        return
    last_named = max((index for index, name in enumerate(names) if name), default=0)
    # If the last column can be blank, a shifted row may have only blank cells beyond it.
    may_end_blank = any(is_blank(row.cells[-1]) for row in rows if len(row.cells) == last_named + 1)
    first_unused = last_named if may_end_blank else last_named + 1
    for row in long_rows:
        if not all(map(is_blank, row.cells[first_unused:])):
            raise InvalidArgumentError(
                f"Row {row.number} has {len(row.cells)} cells, but the header has {len(names)}. "
                "Put quotes around any value that contains the separator, or complete the header."
            )


def _find_numeric_columns(body: Sequence[Row]) -> list[int]:
    """Return the columns in which at least half of the sampled non-blank cells are numbers."""
    votes: Counter[int] = Counter()
    for row in body[:: len(body) // _SAMPLE_ROW_COUNT + 1]:
        for column, cell in enumerate(row.cells):
            if not is_blank(cell):
                votes[column] += 1 if is_number(cell) else -1
    return sorted(column for column, vote in votes.items() if vote >= 0)


def _find_name_columns(rows: list[Row], numeric_columns: list[int]) -> list[int]:
    """Return the first used column and the text columns, if 80% of sampled rows fill them."""
    end = max(len(rows) // 2 + 1, len(rows) - _MAX_FOOTER_ROWS)
    sample = rows[: end : end // _SAMPLE_ROW_COUNT + 1]
    counts = Counter(i for row in sample for i, cell in enumerate(row.cells) if not is_blank(cell))
    dense_columns = [column for column, count in counts.items() if count >= 0.8 * len(sample)]
    return [i for i in dense_columns if i == min(counts) or i not in numeric_columns]


def _is_heading_or_comment(row: Row, header: Row, numeric_columns: list[int]) -> bool:
    """Return whether `row` is a repeated header, a comment, or a title in a numeric column."""
    if row.cells == header.cells or is_comment(row):
        return True
    if len(numeric_columns) < 2 or numeric_columns[0] != 0:
        return False
    return all(map(is_blank, row.cells[1:])) and _has_multiple_words(row, 0)


def _remove_totals(
    rows: list[Row], numeric_columns: list[int], name_columns: list[int]
) -> list[Row]:
    """Return `rows` without subtotals of sections, and without a grand total near the end."""
    labels = _find_total_candidates(rows, numeric_columns, name_columns)
    label_counts = Counter(labels.values())
    designs: list[Row] = []
    section_start = 0
    for index, label in labels.items():
        section, row = rows[section_start:index], rows[index]
        section_start = index + 1
        designs += section
        ranges = [section, designs] if len(rows) - index <= _MAX_FOOTER_ROWS else [section]
        is_unique = label_counts[label] == 1
        if not any(_is_total(row, preceding, numeric_columns, is_unique) for preceding in ranges):
            designs.append(row)
    return designs + rows[section_start:]


def _find_total_candidates(
    rows: list[Row], numeric_columns: list[int], name_columns: list[int]
) -> dict[int, str]:
    """Return the label, by row index, of each row that mentions a total or has no name."""
    text_column = next(i for i in range(len(numeric_columns) + 1) if i not in numeric_columns)
    leading_texts = (f"{row.cells[0]} {row.get_cell(text_column)}".lower() for row in rows)
    indices = {index for index, text in enumerate(leading_texts) if _TOTAL_KEYWORD.search(text)}
    if name_columns:
        blank = (index for index, row in enumerate(rows) if row.get_cell(name_columns[0]) == "")
        unnamed = [index for index in blank if not _get_label(rows[index])]
        indices.update(unnamed[-_MAX_SUBTOTALS:])
    return {index: _get_label(rows[index]) for index in sorted(indices)}


def _is_total(row: Row, preceding: list[Row], numeric_columns: list[int], is_unique: bool) -> bool:
    """Return whether `row` totals `preceding`.

    A unique "Total" label needs one matching column. Other rows may be designs, so all must match.
    """
    if not TOTAL_LABEL.fullmatch(_get_label(row)):
        return len(preceding) > 1 and is_summary_row(row, preceding, numeric_columns, (sum,))
    if is_unique and has_column_sum(row, preceding, numeric_columns):
        return True
    return is_summary_row(row, preceding, numeric_columns, (sum, compute_mean), min_count=1)


def _remove_footer(
    rows: list[Row], numeric_columns: list[int], name_columns: list[int]
) -> list[Row]:
    """Return `rows` without the trailing statistics and notes."""
    designs = list(rows)
    while len(designs) > max(1, len(rows) - _MAX_FOOTER_ROWS):
        if not _is_footer_candidate(designs[-1], designs[:-1], numeric_columns, name_columns):
            break
        designs.pop()
    for row in rows[len(designs) :]:
        if _is_footer_start(row, designs, numeric_columns, name_columns):
            break
        designs.append(row)
    return designs


def _is_footer_candidate(
    row: Row, preceding: list[Row], numeric_columns: list[int], name_columns: list[int]
) -> bool:
    if _is_note(row, numeric_columns) or _is_unnamed(row, name_columns):
        return True
    if find_outlier_columns(row, preceding, numeric_columns):
        return True
    if label := _get_label(row):
        return bool(get_statistics_for_label(label) or TOTAL_LABEL.fullmatch(label))
    if _has_larger_gap(row, preceding):
        return True
    return bool(find_outlier_columns(preceding[-1], preceding[:-1], numeric_columns))


def _is_note(row: Row, numeric_columns: list[int]) -> bool:
    """Return whether `row` is only text, or metadata such as `Exported:,2024` with blank cells."""
    if not has_numbers(row):
        return bool(numeric_columns)
    is_metadata = re.search(r":(?: |$)", _get_label(row)) is not None
    return is_metadata and any(is_blank(row.get_cell(column)) for column in numeric_columns)


def _is_footer_start(
    row: Row, designs: list[Row], numeric_columns: list[int], name_columns: list[int]
) -> bool:
    """Return whether the footer starts at `row`. Raise if it may be a total or a design."""
    label = _get_label(row)
    has_total_label = TOTAL_LABEL.fullmatch(label) is not None
    if _is_note(row, numeric_columns):
        follows_gap = row.number > designs[-1].number + 1
        return has_total_label or ":" in label or _is_free_text(row, numeric_columns, follows_gap)
    if not label:
        return _is_unlabeled_summary(row, designs, numeric_columns, _is_unnamed(row, name_columns))
    if is_summary_row(row, designs, numeric_columns, get_statistics_for_label(label)):
        return True
    if has_total_label and all(_get_label(design) != label for design in designs):
        problem = f'is called "{label}" but is not the sum of the rows above'
        raise _create_ambiguity_error(row, problem, "rename it")
    if has_column_sum(row, designs, find_outlier_columns(row, designs, numeric_columns)):
        problem = f'("{label[:60]}") adds up the rows above'
        raise _create_ambiguity_error(row, problem, "move it to the top")
    return False


def _is_unlabeled_summary(
    row: Row, designs: list[Row], numeric_columns: list[int], is_unnamed: bool
) -> bool:
    """Return whether `row`, which has no text, summarizes `designs`.

    A row with the layout of a design must contain a sum: a grid's center point equals the means.
    """
    has_gap = _has_larger_gap(row, designs)
    outlier_columns = find_outlier_columns(row, designs, numeric_columns)
    # A number of one or two digits may equal a sum by chance.
    precise_columns = [i for i in numeric_columns if is_unnamed and _count_digits(row, i) > 2]
    if has_column_sum(row, designs, outlier_columns + precise_columns):
        return True
    if (is_unnamed or has_gap) and is_summary_row(row, designs, numeric_columns, ALL_STATISTICS):
        return True
    if is_unnamed and (outlier_columns or has_gap):
        problem = "has no name and looks like a total, but does not add up"
        raise _create_ambiguity_error(row, problem, "name it")
    return False


def _create_ambiguity_error(row: Row, problem: str, fix: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"Row {row.number} {problem}. Delete it if it is a total, or {fix} if it is a design."
    )


def _is_free_text(row: Row, numeric_columns: list[int], follows_gap: bool) -> bool:
    """Distinguish a note from a design without results, which is adjacent and fills the columns."""
    has_phrase = any(_has_multiple_words(row, column) for column in numeric_columns)
    if len(row.nonblank_cells) > 1:
        return follows_gap and has_phrase
    return follows_gap or has_phrase or len(row.cells) <= numeric_columns[-1]


def _has_multiple_words(row: Row, column: int) -> bool:
    return _MULTIPLE_WORDS.search(format_cell(row.get_cell(column))) is not None


def _count_digits(row: Row, column: int) -> int:
    return len(re.findall(r"\d", format_cell(row.get_cell(column))))


def _has_larger_gap(row: Row, preceding: list[Row]) -> bool:
    """Return whether more blank rows precede `row` than precede the previous row."""
    if len(preceding) < 2:
        return False
    return row.number - preceding[-1].number > preceding[-1].number - preceding[-2].number


def _is_unnamed(row: Row, name_columns: list[int]) -> bool:
    return any(is_blank(row.get_cell(column)) for column in name_columns) and not _get_label(row)


def _get_label(row: Row) -> str:
    """Return the first text cell of `row`, or "" if it has none."""
    return next((format_cell(cell) for cell in row.nonblank_cells if not is_number(cell)), "")
