"""The table reader: rows of types, space-separated files, and the formats of a workbook."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from steelyard.csv_writer import write_csv
from steelyard.errors import InvalidArgumentError
from steelyard.tables import Column, read_table

EXPECTED_COLUMNS = [
    Column("model", texts=["ash", "elm"]),
    Column("load", numbers=[2.5, 40]),
    Column("price", numbers=[7, 9]),
]


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, numeric=("price",), **options):
        (tmp_path / "table").write_text(text)
        return read_table(tmp_path / "table", numeric, **options)

    return write_and_read


@pytest.fixture
def sheet():
    sheet = openpyxl.Workbook().active
    for cells in (["model", "load", "price"], ["ash", 0.075, 7], ["elm", 0.58, 9], ["oak", 1, 4]):
        sheet.append(cells)
    return sheet


@pytest.fixture
def read_sheet(sheet, tmp_path):
    def save_and_read(numeric=("load", "price")):
        sheet.parent.save(tmp_path / "table.xlsx")
        return read_table(tmp_path / "table.xlsx", numeric)

    return save_and_read


@pytest.mark.parametrize(
    "types",
    [
        "str,float,int",
        "<chr>,<dbl>,<dbl>",
        "ROLE,input,",
        ",max,min",
        "text,real,real\n,input,output",
    ],
)
def test_type_row_is_skipped(read_text, types):
    text = f"model,load,price\n{types}\nash,2.5,7\nelm,40,9\n"
    for table in (read_text(text), read_table(pd.read_csv(io.StringIO(text)), ["price"])):
        assert table.columns == EXPECTED_COLUMNS
        assert len(table.skipped_rows) == len(types.splitlines())


def test_unit_of_minutes_is_not_a_type(read_text):
    assert read_text("model,price,time\n,,min\nash,7,3\nelm,9,4\n").columns[2].unit == "min"


@pytest.mark.parametrize("numeric", [["price"], []])
@pytest.mark.parametrize(
    "text",
    [
        "model load price\nash 2.5 7\nelm 40 9\n",
        "  model   load  price  \r\n  ash \t 2.5      7\r\n  elm     40      9 \r\n",
        "# the price and load of each model\n# model load price\nash 2.5 7\nelm 40 9\n% end\n",
        '%model load price\n"ash"  2,5 7\n"elm"  4e1 9\n',
    ],
)
def test_space_separated_file_is_read(read_text, text, numeric):
    assert read_text(text, numeric).columns == EXPECTED_COLUMNS


def test_space_separated_header_keeps_units_and_quoted_names(read_text):
    table = read_text('"model name" price [EUR]\n"red oak" 7\nelm 9\n')
    assert table.columns == [
        Column("model name", texts=["red oak", "elm"]),
        Column("price [EUR]", "EUR", numbers=[7, 9]),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model load price\nash 2.5 7\nelm   9\n", "Row 3 has 2 cells"),
        ("1.5 2\n3 4\n", "Add a header"),
    ],
)
def test_ambiguous_space_separated_file_is_rejected(read_text, text, message):
    with pytest.raises(InvalidArgumentError, match=message):
        read_text(text)


def test_single_column_with_spaces_is_not_split(read_text):
    assert read_text("unit price\n1 200\n950\n", []).columns[0].numbers == [1200, 950]


def test_kept_row_is_a_design(read_text):
    text = "model,price\nash,7\nelm,9\nTotal,16\n"
    assert (read_text(text).rows, read_text(text, keep_rows=[4]).rows) == ([2, 3], [2, 3, 4])


def test_hidden_rows_are_reported(sheet, read_sheet):
    sheet.row_dimensions[3].hidden = True
    sheet.parent.create_sheet("Notes", 0).row_dimensions[2].hidden = True
    assert (read_sheet().rows, read_sheet().hidden_rows) == ([2, 3, 4], [3])


@pytest.mark.parametrize(
    ("number_format", "expected"),
    [
        ("0%", Column("load", "%", numbers=[7.5, 58, 100])),
        ("0.0 %;[Red]-0.0 %", Column("load", "%", numbers=[7.5, 58, 100])),
        ('0.0"%"', Column("load", numbers=[0.075, 0.58, 1])),
    ],
)
def test_percent_cells_keep_their_unit(sheet, read_sheet, number_format, expected):
    for cell in sheet["B"]:
        cell.number_format = number_format
    assert read_sheet().columns[1] == expected


def test_column_of_percentages_and_plain_numbers_is_rejected(sheet, read_sheet):
    sheet["B3"].number_format = "0%"
    with pytest.raises(InvalidArgumentError, match='"58%" is not in the same unit'):
        read_sheet()


def test_merged_cells_fill_their_range(sheet, read_sheet):
    sheet.merge_cells("A2:A3")
    sheet.merge_cells("C3:C4")
    sheet["A6"] = "Prices are net of tax"
    sheet.merge_cells("A6:C6")
    model, _, price = read_sheet().columns
    assert (model.texts, price.numbers) == (["ash", "ash", "oak"], [7, 9, 9])


def test_formula_without_stored_result_is_named(sheet, read_sheet):
    sheet["C3"] = "=C2+2"
    with pytest.raises(InvalidArgumentError, match='Row 3, column "price" is a formula with no'):
        read_sheet()


@pytest.mark.parametrize("dtype", ["float32", "Float32"])
def test_float32_column_has_no_noise(dtype):
    frame = pd.DataFrame({"load": pd.Series([4.1, None], dtype=dtype)})
    np.testing.assert_equal(read_table(frame).columns[0].numbers, [4.1, np.nan])


def test_escaped_text_is_read_back(read_text):
    file = io.StringIO()
    write_csv(file, [{"+grade": grade, "price": 0.8 * 3} for grade in ("=A1", "-x", "'tis")])
    assert read_text(file.getvalue()).columns == [
        Column("+grade", texts=["=A1", "-x", "'tis"]),
        Column("price", numbers=[2.4] * 3),
    ]
