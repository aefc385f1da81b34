"""The diff between a session's spec and an edited copy."""

import pytest

from steelyard.specs import read_spec
from steelyard.updates import list_changed_fields
from steelyard.v1.session_pb2 import Session

COST = {"name": "cost", "goal": "minimize", "unit": "EUR", "formula": "x * price"}
PRICE = {"name": "price", "uniform": {"low": 1, "high": 2}}
SPEC = {
    "objectives": [COST],
    "uncertainties": [PRICE],
    "constraints": ["cost <= 3"],
    "simulator": {"speed": "slow", "budget": 10},
}


@pytest.mark.parametrize(
    ("edit", "expected_paths"),
    [
        ({}, []),
        ({"objectives": [COST | {"goal": "maximize"}]}, ["objectives"]),
        ({"objectives": [COST | {"unit": ""}]}, ["objectives"]),
        ({"constraints": [], "seed": 4}, ["constraints", "seed"]),
        ({"simulator": {"speed": "slow", "budget": 20}}, ["simulator.budget"]),
        ({"preferences": {"prior": "paper"}}, ["preferences.prior"]),
    ],
)
def test_changed_fields_are_listed_by_path(edit, expected_paths):
    session = Session(spec=read_spec(SPEC))
    assert list_changed_fields(session, read_spec(SPEC | edit)) == expected_paths


def test_service_defaults_are_not_changes():
    objective = {"name": "height", "target": 2}
    stored_spec = read_spec({"objectives": [objective | {"goal": "target", "unit": "m"}]})
    session = Session(spec=stored_spec, table={})
    assert list_changed_fields(session, read_spec({"objectives": [objective]})) == []
