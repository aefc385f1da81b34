"""Which rows of a table are designs: markers, averages, hidden rows, replicates and choices."""

import numpy as np
import pandas as pd
import pytest

from steelyard.errors import InvalidArgumentError
from steelyard.specs import read_spec
from steelyard.tables import read_table
from steelyard.v1.session_pb2 import Column, Table
from steelyard_store.specs.bound_table import BoundTable
from steelyard_store.specs.markers import find_markers

OBJECTIVES = [{"name": "mass", "goal": "minimize"}, {"name": "lift", "goal": "maximize"}]
WINGS = {"mass": [12.0, 31.0, 47.0, 26.0], "lift": [310.0, 520.0, 880.0, 450.0]}
SCENARIO_SPEC = {"variables": [{"name": "airfoil"}], "uncertainties": [{"name": "wind"}]}


def bind_table(columns, hidden_rows=(), **spec):
    parsed = read_table(pd.DataFrame(columns))
    table = Table(columns=[Column(**vars(x)) for x in parsed.columns], hidden_rows=hidden_rows)
    return BoundTable(read_spec({"objectives": OBJECTIVES} | spec), table)


def append_row(columns, *cells):
    return {name: [*columns[name], cell] for name, cell in zip(columns, cells, strict=True)}


def get_set_aside(bound_table):
    return {item.row: item.reason for item in bound_table.build_summary().set_aside}


@pytest.mark.parametrize(
    ("ordinary", "markers"),
    [
        ([3, 8, 5], [-9999, 999, 1e30, -1e30, -999.9, 1e6, 3.4028235e38, -32768]),
        ([12_000, 56_000], [-999, 9_999_999, 1e12]),
        ([-40, 25], [-999]),
        ([0.2, 0.7], [float(np.float32(1e12))]),
        ([], [-9999, 1e30]),
        ([], [1e12]),
        ([450, 999, 1200], []),
        ([49, 199, 999], []),
        ([-2500, -999, 300], []),
        ([0, 0, 1e6], []),
        ([120, 300, 1e6], []),
        ([1e9, 1e12, 1e15], []),
        ([1e15, 1e17], []),
        ([2.1e30, 1e30, 6e29], []),
        ([2, 5, 73_512_908], []),
    ],
)
def test_markers_need_a_marker_form_and_a_gap(ordinary, markers):
    values = np.array([*ordinary, *markers, np.nan], dtype=float)
    assert values[find_markers(values, ())].tolist() == markers
    assert not find_markers(values, keep_values=markers).any()


def test_ordinary_random_columns_have_no_markers():
    rng = np.random.default_rng(0)
    for _ in range(200):
        values = (rng.normal(rng.normal(), 1, 300) * 10 ** rng.uniform(0, 7)).round()
        assert not find_markers(values, ()).any()


@pytest.mark.parametrize(
    ("row", "hidden_rows", "reason"),
    [
        ((-9999, 600), (), '"mass" is -9999'),
        ((20, 1e30), (), '"lift" is 1e+30'),
        ((29, 540), (), "averages"),
        ((5, 900), (5,), "hidden"),
    ],
)
def test_row_that_is_not_a_design_is_set_aside_unless_kept(row, hidden_rows, reason):
    columns = append_row(WINGS, *row)
    bound_table = bind_table(columns, hidden_rows)
    assert bound_table.values["mass"][:, 0].tolist() == WINGS["mass"]
    assert reason in get_set_aside(bound_table)[5]
    assert get_set_aside(bind_table(columns, hidden_rows, keep_rows=[5])) == {}
    assert bind_table(columns, hidden_rows, baseline={"row": 5}).baseline_index == 4


def test_marker_in_constraint_column_is_set_aside_unless_its_value_is_kept():
    columns, constraints = WINGS | {"span": [4, -999, 7, 5]}, ["span < 6"]
    assert get_set_aside(bind_table(columns)) == {}
    assert list(get_set_aside(bind_table(columns, constraints=constraints))) == [2]
    assert get_set_aside(bind_table(columns, constraints=constraints, keep_values=[-999])) == {}


def test_unknown_kept_row_is_rejected():
    with pytest.raises(InvalidArgumentError, match=r"keep_rows .* got \[9\]"):
        bind_table(WINGS, keep_rows=[9])


@pytest.mark.parametrize(
    ("last_rows", "expected_rows"),
    [
        ([("", 30.0, 570.0)], [4]),
        ([("mean", 30.0, 570.0)], [4]),
        ([("Total", 90.0, 1710.0), ("Average", 30.0, 570.0)], [4, 5]),
        ([("delta", 30.0, 570.0)], []),
        ([("", 30.0, 600.0)], []),
    ],
)
def test_summary_rows_of_a_dataframe_are_set_aside(last_rows, expected_rows):
    rows = [("a", 12.0, 310.0), ("b", 31.0, 520.0), ("c", 47.0, 880.0), *last_rows]
    columns = pd.DataFrame(rows, columns=["name", "mass", "lift"])
    assert list(get_set_aside(bind_table(columns))) == expected_rows


def test_rounded_averages_are_found_and_random_rows_are_kept():
    rng = np.random.default_rng(1)
    for _ in range(30):
        frame = pd.DataFrame(rng.uniform(1, 60, (8, 2)).round(1), columns=["mass", "lift"])
        assert get_set_aside(bind_table(frame)) == {}
        frame.loc[8] = frame.mean().round(2)
        assert list(get_set_aside(bind_table(frame))) == [9]


def make_scenario_table(**extra_columns):
    return {
        "airfoil": ["thin"] * 4 + ["thick"] * 2,
        "wind": ["calm", "gusty"] * 3,
        "mass": [10, 10, 30, 30, 50, 50],
        "lift": [1, 2, 3, 4, 5, 6],
    } | extra_columns


def test_rows_that_differ_in_an_undeclared_setting_are_separate_designs():
    spars = ["wood", "wood", "steel", "steel", "wood", "wood"]
    table = bind_table(make_scenario_table(serial=range(6), spar=spars), **SCENARIO_SPEC)
    masses = {
        (design.inputs["airfoil"].string_value, design.inputs["spar"].string_value): mass
        for design, mass in zip(
            map(table.build_design, range(3)), table.values["mass"][:, 0], strict=True
        )
    }
    assert masses == {("thin", "wood"): 10, ("thin", "steel"): 30, ("thick", "wood"): 50}


@pytest.mark.parametrize(
    "extra_columns", [{}, {"seed": [1, 1, 2, 2, 1, 1]}, {"drag": [0.3, 0.4, 0.5, 0.6, 0.7, 0.8]}]
)
def test_replicates_are_averaged(extra_columns):
    table = bind_table(make_scenario_table(**extra_columns), **SCENARIO_SPEC)
    assert sorted(table.values["lift"].tolist()) == [[2, 3], [5, 6]]


def test_design_with_thousandfold_replicates_is_set_aside_unless_kept():
    columns = make_scenario_table(lift=[1.02, 2, 1015, 2, 5, 6])
    set_aside = get_set_aside(bind_table(columns, **SCENARIO_SPEC))
    assert list(set_aside) == [1, 2, 3, 4]
    assert "thousandfold" in set_aside[3]
    assert get_set_aside(bind_table(columns, keep_rows=[3], **SCENARIO_SPEC)) == {}


@pytest.mark.parametrize(
    ("choices", "cells", "expected"),
    [
        ([True, False], ["TRUE", "false", "yes", "No"], [1, 0, 1, 0]),
        (["4", "12", "2412"], [4, 12, 2412, 4], ["4", "12", "2412", "4"]),
        (["0012", "4412"], [12, 4412, 12, 12], ["0012", "4412", "0012", "0012"]),
        (["true", "false"], [True, False, True, True], ["true", "false", "true", "true"]),
        ([7, 12], ["007", "012", "007", "012"], [7, 12, 7, 12]),
        (["none", "2"], ["none", "2", "2", "none"], ["none", "2", "2", "none"]),
    ],
)
def test_cells_match_choices_of_another_type(choices, cells, expected):
    variables = [{"name": "option", "choices": choices}]
    table = bind_table(WINGS | {"option": cells}, variables=variables)
    assert table.values["option"][:, 0].tolist() == expected
    assert not table.get_out_of_bounds_mask().any()


def test_inactive_variable_has_an_empty_cell():
    variables = [
        {"name": "flap", "choices": ["plain", "slotted"]},
        {"name": "slot", "low": 1, "high": 3, "active_if": 'flap == "slotted"'},
    ]
    columns = WINGS | {"flap": ["plain", "slotted", "slotted", "plain"], "slot": [None, 2, None, 0]}
    table = bind_table(columns, variables=variables)
    assert get_set_aside(table) == {3: 'it has no "slot"'}
    assert not table.get_out_of_bounds_mask().any()
    actual = [sorted(table.build_design(index).inputs) for index in range(3)]
    assert actual == [["flap"], ["flap", "slot"], ["flap"]]


def test_text_cell_in_a_constraint_column_is_named():
    with pytest.raises(InvalidArgumentError, match='Row 3: "span" holds "about 7"'):
        bind_table(WINGS | {"span": [4, 5, "about 7", 6]}, constraints=["span < 6"])


def test_bounds_tolerate_rounding():
    variables = [{"name": "chord", "low": 0.8, "high": 1.2}]
    table = bind_table(WINGS | {"chord": [0.1 + 0.7, 0.4 * 3, 1, 1.2001]}, variables=variables)
    assert table.get_out_of_bounds_mask().tolist() == [False, False, False, True]


@pytest.mark.parametrize("header", ["batch_size", "cure time (h)", "sampleRate", "max_iter"])
def test_setting_whose_name_contains_a_replicate_word_separates_designs(header):
    table = bind_table(make_scenario_table(**{header: [1, 1, 2, 2, 1, 1]}), **SCENARIO_SPEC)
    assert sorted(table.values["mass"][:, 0]) == [10, 30, 50]


@pytest.mark.parametrize("header", ["Batch no.", "runID", "weather_seed", "Run time (s)", "rep2"])
def test_label_of_replicates_does_not_separate_designs(header):
    table = bind_table(make_scenario_table(**{header: [1, 1, 2, 2, 1, 1]}), **SCENARIO_SPEC)
    assert sorted(table.values["mass"][:, 0]) == [20, 50]


def test_noise_that_reaches_zero_is_not_a_conflict():
    masses = np.random.default_rng(0).exponential(1, (500, 2, 2))
    assert (masses.max(-1) / masses.min(-1) > 200).any()
    airfoils, winds, _ = np.indices(masses.shape).reshape(3, -1)
    columns = {"airfoil": airfoils, "wind": winds, "mass": masses.ravel(), "lift": airfoils}
    assert get_set_aside(bind_table(columns, **SCENARIO_SPEC)) == {}


def test_center_point_of_a_factorial_design_is_not_a_row_of_averages():
    columns = {"chord": [100, 100, 300, 300, 200], "span": [400, 900, 400, 900, 650]}
    objectives = [{"name": "area", "goal": "minimize", "formula": "chord * span"}]
    assert get_set_aside(bind_table(columns, objectives=objectives)) == {}
