"""Read from a worksheet's XML what Calamine does not report: hidden rows and cell formats."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree import ElementTree

# A cell's 0-based row index and column index.
Position = tuple[int, int]

_HIDDEN_ROW_TAG = re.compile(rb"""[<:]row\s([^<>]*?\bhidden\s*=\s*["'](?:1|true)["'][^<>]*)>""")
_CELL_TAG = re.compile(rb"[<:]c\s([^<>]*)>")
# A cell whose formula is followed by no value, or by an empty one.
_UNCALCULATED_CELL = re.compile(
    rb"""[<:]c\s([^<>]*)>\s*<(?:\w+:)?f\b[^<>]*?(?:/>|>[^<>]*</(?:\w+:)?f>)\s*
    (?:<(?:\w+:)?v\s*(?:/>|></(?:\w+:)?v>)\s*)?</(?:\w+:)?c>""",
    re.VERBOSE,
)
_FORMULA_TAG = re.compile(rb"[<:]f[\s>]")
_ATTRIBUTE = re.compile(rb"""(\w+)\s*=\s*["']([^"']*)""")
_CELL_REFERENCE = re.compile(rb"([A-Za-z]+)(\d+)")
# The ids of the built-in formats 0% and 0.00%.
_BUILT_IN_PERCENT_FORMATS = ("9", "10")
# A percent sign in quotes or brackets, or after \, _ or *, does not scale the number.
_FORMAT_LITERAL = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].')


@dataclass(frozen=True)
class SheetMarkup:
    """The 1-based numbers of the hidden rows, and the positions of two kinds of cell."""

    hidden_rows: set[int]
    percent_cells: list[Position]
    uncalculated_cells: list[Position]


def read_sheet_markup(archive: zipfile.ZipFile, sheet_name: str) -> SheetMarkup:
    """Return the markup of the sheet `sheet_name` of an xlsx archive."""
    xml = archive.read(_get_sheet_path(archive, sheet_name))
    hidden_rows = {int(row.get(b"r", 0)) for row in _iterate_attributes(_HIDDEN_ROW_TAG, xml)}
    percent_cells, uncalculated_cells = [], []
    if percent_styles := _find_percent_styles(archive):
        cells = _iterate_attributes(_CELL_TAG, xml)
        percent_cells = [cell for cell in cells if cell.get(b"s", b"0") in percent_styles]
    if _FORMULA_TAG.search(xml):
        cells = _iterate_attributes(_UNCALCULATED_CELL, xml)
        # The type "str" marks a stored result that is text, here the empty text.
        uncalculated_cells = [cell for cell in cells if cell.get(b"t") != b"str"]
    return SheetMarkup(
        hidden_rows, _get_positions(percent_cells), _get_positions(uncalculated_cells)
    )


def parse_column_letters(letters: str) -> int:
    """Return the 1-based number of a column, whose letters are a bijective base-26 numeral."""
    # int("A", 36) is 10.
    digits = [int(letter, 36) - 9 for letter in reversed(letters[-9:])]
    return sum(digit * int(26**power) for power, digit in enumerate(digits))


def _iterate_attributes(tag_pattern: re.Pattern[bytes], xml: bytes) -> Iterator[dict[bytes, bytes]]:
    return (dict(_ATTRIBUTE.findall(match[1])) for match in tag_pattern.finditer(xml))


def _get_positions(cells: list[dict[bytes, bytes]]) -> list[Position]:
    references = filter(None, (_CELL_REFERENCE.fullmatch(cell.get(b"r", b"")) for cell in cells))
    return [(int(item[2]) - 1, parse_column_letters(item[1].decode()) - 1) for item in references]


def _get_sheet_path(archive: zipfile.ZipFile, sheet_name: str) -> str:
    sheets = _read_attributes(archive, "xl/workbook.xml", "{*}sheets/{*}sheet")
    sheet = {sheet.get("name"): sheet for sheet in sheets}[sheet_name]
    relationship_id = {key.rpartition("}")[2]: value for key, value in sheet.items()}["id"]
    relationships = _read_attributes(archive, "xl/_rels/workbook.xml.rels", "{*}Relationship")
    target = {item["Id"]: item["Target"] for item in relationships}[relationship_id]
    return posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")


def _find_percent_styles(archive: zipfile.ZipFile) -> set[bytes]:
    """Return the indices of the cell styles that display a number as a percentage."""
    path = "xl/styles.xml"
    if path not in archive.namelist():
        return set()
    format_ids = set(_BUILT_IN_PERCENT_FORMATS) | {
        item["numFmtId"]
        for item in _read_attributes(archive, path, "{*}numFmts/{*}numFmt")
        if "%" in _FORMAT_LITERAL.sub("", item["formatCode"])
    }
    styles = _read_attributes(archive, path, "{*}cellXfs/{*}xf")
    return {b"%d" % i for i, style in enumerate(styles) if style.get("numFmtId") in format_ids}


def _read_attributes(archive: zipfile.ZipFile, path: str, xpath: str) -> list[dict[str, str]]:
    return [item.attrib for item in ElementTree.fromstring(archive.read(path)).iterfind(xpath)]
