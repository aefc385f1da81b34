"""The session kind and its properties."""

import pytest

from steelyard.session_kind import SessionKind
from steelyard.v1.session_pb2 import Session

PROPERTY_NAMES = ("has_table", "has_simulator", "has_individual_runs", "analysis_spends_budget")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"table": {}}, {"has_table"}),
        ({}, set()),
        ({"spec": {"simulator": {"speed": "fast"}}}, {"has_simulator", "analysis_spends_budget"}),
        ({"spec": {"simulator": {"speed": "slow"}}}, {"has_simulator", "has_individual_runs"}),
    ],
)
def test_properties_follow_from_table_and_simulator(fields, expected):
    kind = SessionKind.from_session(Session(**fields))
    assert {name for name in PROPERTY_NAMES if getattr(kind, name)} == expected
