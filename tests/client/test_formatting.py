"""Formatting of numbers and user-supplied text, for display and for CSV."""

import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steelyard.csv_writer import write_csv
from steelyard.formatting import format_interval, format_values, sanitize_text


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1775.336, 4019.07], ["1,775", "4,019"]),
        ([10525030.6, 0.0], ["10,525,031", "0"]),
        ([-0.985666, -0.985671], ["-0.985666", "-0.985671"]),
        ([0.4, 0.25], ["0.40", "0.25"]),
        ([2e-9, "text"], ["2e-09", "text"]),
    ],
)
def test_format_values_uses_common_precision(values, expected):
    assert format_values(values) == expected


@settings(derandomize=True, max_examples=200)
@given(st.floats(1e-12, 1e18), st.floats(1e-10, 1))
def test_format_values_keeps_distinct_numbers_distinct(number, relative_difference):
    first, second = format_values([number, number * (1 + relative_difference)])
    assert first != second


def test_format_interval_omits_degenerate_interval():
    assert format_interval((0.25, 1.5)) == "0.25 to 1.50"
    assert format_interval((1.0, 1.000001)) is None


def test_sanitize_text_replaces_control_characters():
    assert sanitize_text("a\x1b[2J\nb") == "a [2J b"
    assert sanitize_text("a\x1b[2J\nb", keep_newlines=True) == "a [2J\nb"


def test_write_csv_escapes_formulas_and_fills_missing_cells():
    file = io.StringIO()
    write_csv(file, [{"=name": " =1+1", "change": -2.5}, {"change": 3.0}])
    assert file.getvalue().splitlines() == ["'=name,change", "' =1+1,-2.5", ",3"]


@settings(derandomize=True, max_examples=200)
@given(st.lists(st.floats(-1e18, 1e18, allow_subnormal=False), min_size=1, max_size=4))
def test_format_values_stays_close_to_every_value(values):
    actual = [float(text.replace(",", "")) for text in format_values(values)]
    assert actual == pytest.approx(values, rel=0.06, abs=0)


def test_format_values_shows_small_values_and_hides_noise():
    assert format_values([3e-8, 0.25, 0.0]) == ["3e-08", "0.25", "0.00"]
    assert format_values([0.1 + 0.2, 0.3, 1 / 3]) == ["0.3000", "0.3000", "0.3333"]


def test_write_csv_removes_noise_and_keeps_full_precision():
    file = io.StringIO()
    write_csv(file, [{"x": 1.1 * 3}, {"x": 2 / 3}, {"x": 1e-30}])
    assert file.getvalue().split() == ["x", "3.3", repr(2 / 3), "1e-30"]
