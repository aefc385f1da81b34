"""Matching a requested name against column headers."""

import pytest

from steelyard.errors import InvalidArgumentError
from steelyard.names import (
    find_column_index,
    find_name_column,
    format_unknown_name_error,
    get_reserved_header,
    split_header,
)

HEADERS = [
    "in:Depth [ft]",
    "out:Cooling[kWh]",
    "cost ($)",
    "cost var. (-)",
    "Peak\nLoad (W/(m2 K))",
]


@pytest.mark.parametrize(
    ("requested_name", "expected_index"),
    [
        ("in:Depth [ft]", 0),
        ("depth", 0),
        ("IN: depth", 0),
        ("cooling [kwh]", 1),
        (" Cooling\u00a0", 1),
        ("cost", 2),
        ("cost var.", 3),
        ("peak  load", 4),
        ("peak_load", 4),
        ("out:depth", None),
        ("cost (EUR)", None),
        ("cool", None),
        ("", None),
    ],
)
def test_matching_ignores_case_spacing_prefix_and_unit(requested_name, expected_index):
    assert find_column_index(requested_name, HEADERS) == expected_index


def test_exact_match_takes_precedence():
    headers = ["cost (EUR)", "Cost", "cost"]
    assert [find_column_index(header, headers) for header in headers] == [0, 1, 2]


@pytest.mark.parametrize(
    "headers",
    [["cost (EUR)", "cost (USD)"], ["in:cost", "out:cost [EUR]"], ["Cost", "COST"]],
)
def test_ambiguous_name_is_rejected(headers):
    with pytest.raises(InvalidArgumentError) as error:
        find_column_index("cost", headers)
    assert all(header in str(error.value) for header in headers)


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("out:Cooling[kWh]", ("Cooling", "kWh")),
        ("U (W/(m2 K))", ("U", "W/(m2 K)")),
        ("xi (-)", ("xi", "")),
        ("area （m²）", ("area", "m²")),
        ("(id)", ("(id)", "")),
        ("f(x) peak", ("f(x) peak", "")),
    ],
)
def test_split_header_returns_label_and_unit(header, expected):
    assert split_header(header) == expected


def test_unknown_name_error_suggests_and_lists_names():
    message = format_unknown_name_error("coling", HEADERS)
    assert 'Did you mean "out:Cooling[kWh]"?' in message
    assert '"cost ($)"' in message
    assert "Did you mean" not in format_unknown_name_error("zzz", HEADERS)
    assert "and 60 more" in format_unknown_name_error("x", [f"c{i}" for i in range(100)])


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"id": ["a1", "a2"], "Product name": ["ash", "elm"]}, "Product name"),
        ({"partId": ["a1", "a2"], "wood": ["ash", "elm"]}, "wood"),
        ({"finish": ["oil", "oil"], "id": ["a1", "a2"]}, "id"),
        ({"finish": ["oil", "oil"], "price": [1.0, 2.0]}, None),
    ],
)
def test_name_column_wins_over_id_column(columns, expected):
    assert find_name_column(columns) == expected


def test_reserved_header_avoids_every_user_name():
    assert get_reserved_header("row", ["price"]) == "row"
    assert get_reserved_header("row", ["Row [m]"]) == "row (steelyard)"
    assert get_reserved_header("row", ["row", "row (steelyard)"]) == "row (steelyard) (steelyard)"
