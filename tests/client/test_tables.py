"""The table reader: file layouts, number formats, summary rows, limits and DataFrames."""

import csv
import datetime
import io
import math
import random
import subprocess
import sys
import zipfile
from contextlib import suppress
from decimal import Decimal

import openpyxl
import pandas as pd
import pytest

from steelyard.errors import InvalidArgumentError
from steelyard.tables import Column, Table, read_table, reader, workbook

HEADER = "name,Cost [€],comfort\n"
BODY = "Café,1200.5,0.25\nTower,900,-1.5\nCafé,15000,3\n"
CLEAN_CSV = HEADER + BODY
SEMICOLON_CSV = CLEAN_CSV.replace(",", ";").replace(".", ",")
NUMERIC_NAMES = ["cost", "comfort"]
EXPECTED_COLUMNS = [
    Column("name", texts=["Café", "Tower", "Café"]),
    Column("Cost [€]", "€", numbers=[1200.5, 900, 15000]),
    Column("comfort", numbers=[0.25, -1.5, 3]),
]
CELLS = [
    ["name", "Cost [€]", "comfort"],
    ["Café", 1200.5, 0.25],
    ["Tower", 900, -1.5],
    ["Café", 15000, 3],
]


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(content, numeric=NUMERIC_NAMES, **options):
        path = tmp_path / "designs"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, numeric, **options)

    return write_and_read


@pytest.fixture
def get_read_error(read_content):
    def read_invalid(*arguments, **options):
        with pytest.raises(InvalidArgumentError) as error:
            read_content(*arguments, **options)
        return str(error.value)

    return read_invalid


def make_xlsx(hidden=(), **sheets):
    spreadsheet = openpyxl.Workbook()
    spreadsheet.remove(spreadsheet.active)
    for name, rows in sheets.items():
        sheet = spreadsheet.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row_number, cells in rows.items() if isinstance(rows, dict) else enumerate(rows, 1):
            for column_number, cell in enumerate(cells, 1):
                if cell is not None:
                    sheet.cell(row_number, column_number, cell)
    buffer = io.BytesIO()
    spreadsheet.save(buffer)
    return buffer.getvalue()


def make_cost_tsv(*cells):
    return "name\tcost\n" + "".join(f"d{index}\t{cell}\n" for index, cell in enumerate(cells))


EQUIVALENT_FILES = {
    "clean": CLEAN_CSV,
    "semicolons and decimal commas": SEMICOLON_CSV,
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "bars": CLEAN_CSV.replace(",", "|"),
    "byte-order mark": CLEAN_CSV.encode("utf-8-sig"),
    "utf-16": CLEAN_CSV.replace(",", "\t").encode("utf-16"),
    "windows": SEMICOLON_CSV.replace("\n", "\r\n").encode("cp1252"),
    "old mac line ends": CLEAN_CSV.replace("\n", "\r"),
    "decomposed accents": CLEAN_CSV.replace("é", "e\u0301"),
    "padding with NUL": CLEAN_CSV.replace("Tower", "Tower\0"),
    "declared separator": "sep=;\n" + SEMICOLON_CSV,
    "spaces": CLEAN_CSV.replace(",", " , "),
    "padded quotes": CLEAN_CSV.replace("Tower", ' "Tower" '),
    "wrapped header": CLEAN_CSV.replace("Cost [€]", '"Cost\n[€]"'),
    "trailing separators": CLEAN_CSV.replace("\n", ",,\n") + ",,,,\n",
    "one stray separator": CLEAN_CSV.replace("-1.5", "-1.5,"),
    "title": "Cost, and comfort\n\n" + SEMICOLON_CSV,
    "title that is a column name": "comfort,,\n" + CLEAN_CSV,
    "details": "Exported,2031-02-03\nRuns,3\n\n" + CLEAN_CSV,
    "group names": "Design,Results,\n" + CLEAN_CSV,
    "repeated group names": "Design,Results,Results\n" + CLEAN_CSV,
    "merged header cell": "name,Results,\n,Cost [€],comfort\n" + BODY,
    "row of units": HEADER + ",[€],-\n" + BODY,
    "comments": "# made by, for, and with\n" + CLEAN_CSV + "# the end, at last\n",
    "commented header": "# " + CLEAN_CSV,
    "repeated header": CLEAN_CSV.replace("Tower", HEADER + "Tower"),
    "copied column": "".join(f"{line},{line.split(',')[2]}\n" for line in CLEAN_CSV.splitlines()),
    "total": CLEAN_CSV + "Total,17100.5,\n",
    "unlabelled total": CLEAN_CSV + ",17100.5,1.75\n",
    "subtotals": CLEAN_CSV.replace("-1.5\n", "-1.5\nNorth total,2100.5,-1.25\n")
    + "Subtotal,15000,3\nGrand total,17100.5,1.75\n",
    "statistics": CLEAN_CSV + "Average,5700.17,0.58\nMax,15000,3\nStd dev,8055,2.3\n",
    "notes": CLEAN_CSV + "\nAll prices are net,,\nExported:,2031,\n",
    "workbook": make_xlsx(Designs=CELLS),
    "workbook with a margin": make_xlsx(
        Empty=[],
        Notes=[["Columns"], ["cost", "comfort"]],
        Designs=[[], [None, "Study"], [], *([None, *cells] for cells in CELLS)],
    ),
    "workbook with a total": make_xlsx(Designs=[*CELLS, [], ["Total", 17100.5], ["Source: us"]]),
    "workbook with numbers as text": make_xlsx(
        Designs=[*CELLS[:2], ["Tower", "900", "-1,5"], CELLS[3]]
    ),
    "workbook with a hidden copy": make_xlsx(hidden=["Old"], Old=CELLS[:3], Designs=CELLS),
}


@pytest.mark.parametrize("numeric", [NUMERIC_NAMES, ["comfort"], []])
@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
def test_equivalent_files_give_identical_columns(read_content, variant, numeric):
    assert read_content(EQUIVALENT_FILES[variant], numeric).columns == EXPECTED_COLUMNS


def test_row_numbers_match_file(read_content):
    table = read_content("Study\n\n" + CLEAN_CSV.replace("Tower", "\nTower") + "Total,17100.5,\n")
    assert (table.rows, table.skipped_rows) == ([4, 6, 7], [8])
    assert read_content(make_xlsx(S=dict(zip([3, 4, 6, 9], CELLS, strict=True)))).rows == [4, 6, 9]


def test_encoding_option_selects_code_page(read_content, get_read_error):
    content = "имя;цена\nДом;1\nСарай;2\n".encode("cp1251")
    assert read_content(content, ["цена"], encoding="cp1251").columns[0].texts == ["Дом", "Сарай"]
    assert "not text in klingon" in get_read_error(content, encoding="klingon")


@pytest.mark.parametrize(
    ("cells", "expected", "unit"),
    [
        (["1,234.5", "2,000"], [1234.5, 2000], ""),
        (["1.234,5", "2.000"], [1234.5, 2000], ""),
        (["1.234", "0.125"], [1.234, 0.125], ""),
        (["1,234", "1,234,567"], [1234, 1234567], ""),
        (["1\u202f234,567", "12 000"], [1234.567, 12000], ""),
        (["1’234.5", "'7"], [1234.5, 7], ""),
        (["12,34,567.5", "1"], [1234567.5, 1], ""),
        (["−1.5", "(2.5)", "3.5-", "+4"], [-1.5, -2.5, -3.5, 4], ""),
        (["1", "3-"], [1, -3], ""),
        (["1,5E-3", "２"], [0.0015, 2], ""),
        (["$1,200.50", "-$3", "($4)", "5"], [1200.5, -3, -4, 5], "$"),
        (["1.200,50 €", "3 €"], [1200.5, 3], "€"),
        (["12.5%", "40 %"], [12.5, 40], "%"),
        (["12 m²", "4.5m²"], [12, 4.5], "m²"),
        (["TRUE", "false"], [1, 0], ""),
        (["007", "010"], [7, 10], ""),
    ],
)
def test_formatted_numbers_are_parsed(read_content, cells, expected, unit):
    assert read_content(make_cost_tsv(*cells), ["cost"]).columns[1] == Column(
        "cost", unit, numbers=expected
    )


@pytest.mark.parametrize(
    "cell", ["", " ", "N/A", "n.a.", "-", "—", "?", "NaN", "inf", "1e999", "#DIV/0!", "#N/A", "#NV"]
)
def test_missing_value_becomes_nan(read_content, cell):
    first, missing, last = read_content(make_cost_tsv(1, cell, 2.5), ["cost"]).columns[1].numbers
    assert (first, last) == (1, 2.5)
    assert math.isnan(missing)


def test_short_rows_and_error_cells_become_nan(read_content):
    for content in (CLEAN_CSV + "Shed,5\n", make_xlsx(S=[*CELLS, ["Shed", 5, "#DIV/0!"]])):
        table = read_content(content)
        assert table.columns[1].numbers[-1] == 5
        assert math.isnan(table.columns[2].numbers[-1])


@pytest.mark.parametrize(
    "cell",
    ["about 5", "<5", "1-2", "1.2.3", "1,23,4", "1 2", "1_0", "10²", "5k", "5%", "=1+1", "2/3"],
)
def test_invalid_number_error_names_row_and_column(get_read_error, cell):
    assert f'Row 3, column "cost": "{cell}"' in get_read_error(make_cost_tsv(1, cell, 2), ["cost"])


@pytest.mark.parametrize("cells", [("$1", "€2"), ("1 kg", "2 g"), ("1.5", "2,5")])
def test_mixed_units_or_decimal_marks_are_rejected(get_read_error, cells):
    assert f'Row 3, column "cost": "{cells[1]}"' in get_read_error(make_cost_tsv(*cells), ["cost"])


@pytest.mark.parametrize(("mark", "other_mark"), [".,", ",."])
def test_ambiguous_decimal_mark_requires_option(read_content, get_read_error, mark, other_mark):
    content = make_cost_tsv(950, f"1{mark}234")
    message = get_read_error(content, ["cost"])
    assert f'Row 3, column "cost": "1{mark}234"' in message
    assert "--decimal" in message
    assert read_content(content, ["cost"], decimal=mark).columns[1].numbers == [950, 1.234]
    assert read_content(content, ["cost"], decimal=other_mark).columns[1].numbers == [950, 1234]
    assert read_content(content, []).columns[1].texts == ["950", f"1{mark}234"]


@pytest.mark.parametrize(
    ("content", "cost"),
    [
        ("cost;mass\n1.234;2,5\n", 1234),
        ("cost;mass\n1.234;2.5\n", 1.234),
        ("cost,mass\n1.234,2\n", 1.234),
        ('cost,mass\n"1,234",2.5\n', 1234),
        ("cost\n1,5\n", 1.5),
    ],
)
def test_decimal_mark_is_inferred_from_other_columns(read_content, content, cost):
    assert read_content(content, ["cost"]).columns[0].numbers == [cost]


@pytest.mark.parametrize(
    "content",
    ['cost,mass\n"1,234",2\n', "cost;day\n1.234;01.02.2031\n", "cost;a;b\n1.234;1.5;2,5\n"],
)
def test_weak_or_conflicting_decimal_evidence_is_rejected(get_read_error, content):
    assert "could mean" in get_read_error(content, ["cost"])


@pytest.mark.parametrize(
    "texts",
    [["=1+1", "<b>"], ["007", "12"], ["1A", "2A"], ["12345678901234567", "1"], ["None", "N/A"]],
)
def test_identifiers_remain_text(read_content, texts):
    content = f"label,cost\n{texts[0]},1\n{texts[1]},2\n"
    assert read_content(content, ["cost"]).columns[0].texts == texts


@pytest.mark.parametrize("name", ["Max", "Average", "Total retrofit", "", "#4"])
def test_design_with_summary_label_is_kept(read_content, name):
    assert read_content(CLEAN_CSV + f"{name},20000,2\n").rows == [2, 3, 4, 5]


NUMERIC_CSV = "cost,mass\n" + "".join(
    f"{cost},{mass}\n" for cost, mass in zip(range(10, 70, 10), "481926", strict=True)
)
NAMED_CSV = "".join(
    f"{name},{line}\n" for name, line in zip("nabcdef", NUMERIC_CSV.split(), strict=True)
)


@pytest.mark.parametrize(
    "content",
    [
        NUMERIC_CSV + "210,30\n",
        NUMERIC_CSV + "210,5.4\n",
        NUMERIC_CSV + "210,30\n35,5\n",
        NUMERIC_CSV + "\n35,5\n",
        NAMED_CSV + ",210,5\n",
        NAMED_CSV + ",210,5.4\n",
        NAMED_CSV + ",10,9\n",
        NAMED_CSV + ",210,30\n,35,5\nSource: us\n",
        NAMED_CSV.replace("d,", ",60,13\nd,") + ",150,17\n,210,30\n",
    ],
)
def test_unlabeled_summary_rows_are_skipped(read_content, content):
    assert read_content(content, ["cost"]).columns[-1].numbers == [4, 8, 1, 9, 2, 6]


@pytest.mark.parametrize(
    ("last_row", "expected_message"),
    [(",150,24", "Row 8 has no name"), ("\n,33,7", "Row 9 has no name"), ("All,210,30", "adds up")],
)
def test_ambiguous_total_row_is_rejected(get_read_error, last_row, expected_message):
    assert expected_message in get_read_error(f"{NAMED_CSV}{last_row}\n", ["cost"])


@pytest.mark.parametrize(
    "content",
    [
        NUMERIC_CSV + "35,5\n",
        NUMERIC_CSV + "9000,3\n",
        NAMED_CSV + ",33,7\n",
        "cost,mass\n1,1\n2,2\n3,3\n6,6\n",
    ],
)
def test_center_point_outlier_and_coincidental_sum_are_kept(read_content, content):
    assert read_content(content, ["cost"]).skipped_rows == []


def test_missing_value_row_does_not_start_footer(read_content):
    assert read_content(NUMERIC_CSV + "failed\n70,3\n", ["cost"]).rows[-1] == 9


def test_trailing_text_row_is_skipped(read_content):
    assert read_content("run,cost\n1,5\n2,6\nEND\n", ["cost"]).skipped_rows == [4]


def test_category_named_total_is_kept(read_content):
    content = "shading,depth,cost\nnone,0,5\nhalf,1,6\ntotal,1,7\nhalf,2,8\ntotal,2,9\n"
    assert read_content(content, ["cost"]).rows == [2, 3, 4, 5, 6]


def test_last_design_without_results_is_kept(read_content):
    assert read_content(CLEAN_CSV + "Shed,,\n").columns[0].texts[-1] == "Shed"


def test_unnamed_and_duplicate_columns_get_unique_names(read_content, get_read_error):
    content = ",cost [€],cost [€],\n0,1,2,\n1,3,4,\n"
    table = read_content(content, ["cost #2"])
    assert [column.name for column in table.columns] == ["column A", "cost #1 [€]", "cost #2 [€]"]
    assert table.columns[2] == Column("cost #2 [€]", "€", numbers=[2, 4])
    assert '"cost #1 [€]", "cost #2 [€]"' in get_read_error(content, ["cost"])
    assert '"cost #1 [€]", "cost #2 [€]"' in get_read_error(content, ["cost [€]"])


def test_unnamed_column_is_named_by_sheet_letter(read_content):
    content = make_xlsx(S=[[], [None, None, "cost", None, "mass"], [None, None, 1, 2, 3]])
    assert [column.name for column in read_content(content, ["cost"]).columns] == [
        "cost",
        "column D",
        "mass",
    ]


def test_numeric_headers_are_accepted(read_content):
    table = read_content(make_xlsx(S=[["plan", 2030, 2040], ["a", 1, 2], ["b", 3, 4]]), ["2040"])
    assert table.columns[2] == Column("2040", numbers=[2, 4])


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("", "empty"),
        (make_xlsx(A=[], B=[]), "empty"),
        (HEADER, "no rows"),
        ("1,2\n3,4\n", "Add a header"),
        (CLEAN_CSV.replace("comfort", "confort"), 'Did you mean "confort"? The columns are "name"'),
        (SEMICOLON_CSV.replace("Cost", "A").replace("comfort", "B"), '"name", "A [€]", "B"'),
        (CLEAN_CSV.replace("15000", "15,000"), "Row 4 has 4 cells"),
        ("cost,comfort,note\n1,2,\n1,000,2,\n", "Row 3 has 4 cells"),
        (CLEAN_CSV.replace("Tower", '"Tower'), "Row 3 has an unmatched quote"),
        (CLEAN_CSV + "\nShed,soon,\n", 'Row 6, column "Cost [€]": "soon"'),
        (CLEAN_CSV + "Total,5,7\n", 'Row 5 is called "Total"'),
        (CLEAN_CSV + "\npart,mass,count\nbolt,1,2\n", 'Row 6, column "Cost [€]": "mass"'),
        (make_xlsx(S=[["cost", "comfort"], [1, "=A2*2"]]), '"comfort" is a formula with no'),
        (make_xlsx(S=[["cost", "comfort"], [1, datetime.date(2031, 5, 1)]]), '"2031-05-01" is not'),
        (make_xlsx(S=CELLS)[:-200], "workbook cannot be read"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "Save it as xlsx"),
        (bytes(range(256)), "not text"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_invalid_file_error_names_cause(get_read_error, content, expected_message):
    assert expected_message in get_read_error(content)


def test_invalid_arguments_are_rejected(get_read_error, tmp_path):
    assert "decimal mark must be" in get_read_error(CLEAN_CSV, decimal="comma")
    assert "no sheet" in get_read_error(CLEAN_CSV, sheet="Designs")
    with pytest.raises(InvalidArgumentError, match="Cannot read"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InvalidArgumentError, match="not list"):
        read_table([[1, 2]])


def test_ambiguous_sheet_requires_option(read_content, get_read_error):
    content = make_xlsx(Draft=CELLS[:3], Final=CELLS)
    assert '"Draft", "Final"' in get_read_error(content)
    assert "--sheet" in get_read_error(content)
    assert read_content(content, sheet="final").columns == EXPECTED_COLUMNS
    assert 'Did you mean "Final"' in get_read_error(content, sheet="Finel")


def test_row_limit_is_enforced(read_content, get_read_error):
    assert len(read_content("cost\n" + "1\n" * 200_000, ["cost"]).rows) == 200_000
    assert "200,000 rows" in get_read_error("cost\n" + "1\n" * 300_000, ["cost"])


def test_column_and_cell_length_limits_are_enforced(get_read_error):
    assert "1,000 columns" in get_read_error("cost" + ",x" * 1000 + "\n1\n")
    assert "10,000 characters" in get_read_error(CLEAN_CSV.replace("Tower", "x" * 10_001))


def test_byte_limit_applies_to_file_and_unpacked_archive(get_read_error, monkeypatch):
    for module in (reader, workbook):
        monkeypatch.setattr(module, "MAX_BYTES", 100_000)
    assert "100,000 bytes" in get_read_error(CLEAN_CSV + "\n" * 100_000)
    buffer = io.BytesIO(make_xlsx(S=CELLS))
    with zipfile.ZipFile(buffer, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", bytes(100_000))
    assert "when unpacked" in get_read_error(buffer.getvalue())


def test_large_sparse_sheet_is_rejected_before_loading(get_read_error):
    content = make_xlsx(S={**dict(enumerate(CELLS, 1)), 1_048_576: [None] * 16_383 + ["stray"]})
    assert "column XFD and row 1,048,576" in get_read_error(content)


def test_dataframe_index_is_kept_unless_row_counter():
    frame = pd.DataFrame(CELLS[1:], columns=CELLS[0])
    assert read_table(frame, NUMERIC_NAMES) == Table(EXPECTED_COLUMNS, [1, 2, 3])
    assert read_table(frame.set_index("name"), NUMERIC_NAMES).columns == EXPECTED_COLUMNS
    assert (
        read_table(frame.set_index("name", drop=False), NUMERIC_NAMES).columns == EXPECTED_COLUMNS
    )
    assert len(read_table(frame.iloc[[2, 0]], NUMERIC_NAMES).columns) == 3
    assert read_table(frame.set_axis(list("abc"))).columns[0] == Column("index", texts=list("abc"))


def test_dataframe_dtypes_are_converted():
    frame = pd.DataFrame(
        {
            "count": pd.array([1, None], dtype="Int64"),
            "exact": [Decimal("1.234"), Decimal(2)],
            "kind": pd.Categorical(["a", None]),
            "open": [True, False],
        }
    )
    count, exact, kind, is_open = read_table(frame, ["count", "exact"]).columns
    assert count.numbers == pytest.approx([1, math.nan], nan_ok=True)
    assert (exact.numbers, kind.texts, is_open.texts) == ([1.234, 2], ["a", ""], ["TRUE", "FALSE"])


@pytest.mark.parametrize("separator", ",;\t")
def test_csv_writer_output_round_trips(read_content, separator):
    rng = random.Random(1)
    names = ["x" + "".join(rng.choices("ab ,;\t|\"'\né", k=6)) + "x" for _ in range(300)]
    numbers = [rng.uniform(-1, 1) * 10 ** rng.randint(-20, 20) for _ in names]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(
        [("name", "cost"), *zip(names, numbers, strict=True)]
    )
    table = read_content(text.getvalue(), ["cost"])
    assert table.columns == [Column("name", texts=names), Column("cost", numbers=numbers)]


def test_corrupted_file_gives_consistent_table_or_error(read_content):
    rng = random.Random(2)
    variants = [
        variant if isinstance(variant, bytes) else variant.encode()
        for variant in EQUIVALENT_FILES.values()
    ]
    tables = []
    for _ in range(300):
        content = bytearray(rng.choice(variants))
        for _ in range(rng.randint(1, 5)):
            offset = rng.randrange(len(content))
            content[offset : offset + rng.randint(0, 4)] = rng.choices(b'",;\t\n 1.-#(\xff')
        with suppress(InvalidArgumentError):
            tables.append(read_content(bytes(content), rng.choice([NUMERIC_NAMES, []])))
    assert len(tables) > 30
    for table in tables:
        assert len({column.name for column in table.columns}) == len(table.columns)
        assert {len(column.numbers or column.texts) for column in table.columns} == {
            len(table.rows)
        }


def test_import_loads_no_heavy_library():
    code = "import sys, steelyard.tables; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pandas", "python_calamine"}.intersection(modules)
