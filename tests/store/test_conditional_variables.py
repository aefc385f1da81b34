"""`active_if`, compared with the same rules written in plain Python."""

import math
from itertools import product

import numpy as np
import pytest

from steelyard.specs import read_spec
from steelyard_store.columns import encode_values, stack_rows
from steelyard_store.specs.compiled import CompiledSpec
from tests.store.driver import minimize

# A child is listed before its parent, so that the order of evaluation matters.
SPEC = {
    "variables": [
        {"name": "tank", "choices": ["small", "large"], "active_if": "pump < 10"},
        {"name": "pump", "low": 4, "high": 16, "active_if": 'system == "heat_pump"'},
        {"name": "system", "choices": ["boiler", "heat_pump"]},
    ],
    "objectives": minimize(cost='100 + 10 * pump + 7 * (tank == "large")'),
    "constraints": ["pump >= 6"],
}
DESIGNS = [
    {"tank": tank, "pump": pump, "system": system}
    for tank, pump, system in product(["small", "large"], [5.0, 12.0], ["boiler", "heat_pump"])
]


def get_active_values(design):
    active_values = {"system": design["system"]}
    if design["system"] == "heat_pump":
        active_values["pump"] = design["pump"]
        if design["pump"] < 10:
            active_values["tank"] = design["tank"]
    return active_values


@pytest.fixture
def compiled_spec():
    return CompiledSpec(read_spec(SPEC))


@pytest.mark.parametrize("design", DESIGNS)
def test_inactive_inputs_are_removed_and_do_not_affect_outcomes(compiled_spec, design):
    expected = get_active_values(design)
    expected_cost = 100 + 10 * expected.get("pump", 0) + 7 * (expected.get("tank") == "large")
    for cells in (design, expected):
        inputs = encode_values(cells.items())
        assert compiled_spec.remove_inactive_inputs(inputs) == encode_values(expected.items())
        values = stack_rows([inputs], compiled_spec.variable_names)
        outcomes, violation = compiled_spec.compute_outcomes(values)
        assert outcomes.item() == expected_cost
        assert violation.item() == max(6 - expected.get("pump", math.inf), 0)
        assert compiled_spec.compute_input_violation(values) == violation


def test_inactive_cells_are_blanked(compiled_spec):
    values = stack_rows([encode_values(design.items()) for design in DESIGNS], DESIGNS[0])
    blanked_values = compiled_spec.blank_inactive_values(values)
    rows = list(map(get_active_values, DESIGNS))
    assert blanked_values["tank"].tolist() == [row.get("tank", "") for row in rows]
    np.testing.assert_equal(blanked_values["pump"], [row.get("pump", np.nan) for row in rows])


def test_baseline_may_omit_inactive_variables(create_session):
    assert create_session(SPEC | {"baseline": {"system": "boiler"}}).spec.baseline.keys() == {
        "system"
    }
