"""Calling a simulator function on a lease, and validating its results."""

import asyncio
import math
import threading

import numpy as np
import pytest

from steelyard.decoding import MessageDecoder
from steelyard.result_validation import get_result_error
from steelyard.simulators.functions import FunctionEvaluator
from steelyard.specs import read_spec
from steelyard.v1.evaluation_pb2 import Lease
from steelyard.v1.session_pb2 import Session


def evaluate_columns(simulate, columns, variables=(), **options):
    """Return the report for a lease with these input columns and the required output "f"."""
    decoder = MessageDecoder(Session(spec=read_spec({"variables": variables})))
    table = {"columns": [{"name": name, "numbers": values} for name, values in columns.items()]}
    return FunctionEvaluator(simulate, decoder, **options)(Lease(inputs=table, outputs=["f"]))


@pytest.mark.parametrize(
    ("outputs", "expected"),
    [
        ({"f": 0.0, "note": "text"}, None),
        ({}, 'The result has no number "f". It holds nothing.'),
        ({"g": 1.0}, 'The result has no number "f". It holds "g".'),
        ({"f": "1"}, "The result has no number \"f\": its value is '1'."),
        ({"f": math.nan}, 'The result\'s "f" is nan, not a finite number.'),
        ({"f": 1.0, "g": -math.inf}, 'The result\'s "g" is -inf, not a finite number.'),
    ],
)
def test_result_requires_finite_numbers(outputs, expected):
    assert get_result_error(outputs, ["f"]) == expected


def test_inputs_have_the_types_of_the_spec():
    variables = [
        {"name": "count", "low": 0, "high": 3, "integer": True},
        {"name": "flag", "choices": [False, True]},
        {"name": "size", "low": 0, "high": 3},
    ]
    calls = []
    evaluate_columns(calls.append, {"count": [2], "flag": [1], "size": [2]}, variables)
    assert [repr(inputs) for inputs in calls] == ["{'count': 2, 'flag': True, 'size': 2.0}"]


def test_vectorized_exception_fails_only_the_rows_that_cause_it():
    def simulate(inputs):
        if 3 in inputs["x"]:
            raise ValueError("x must not be 3")
        return {"f": 10 * inputs["x"]}

    report = evaluate_columns(simulate, {"x": [1, 2, 3, 4, 5]}, vectorized=True)
    assert list(report.failures) == [2]
    assert "ValueError: x must not be 3" in report.failures[2]
    expected = pytest.approx([10, 20, math.nan, 40, 50], nan_ok=True)
    assert list(report.outputs.columns[0].numbers) == expected


def test_timeout_fails_a_blocked_call():
    unblocked = threading.Event()
    report = evaluate_columns(lambda _: unblocked.wait(), {"x": [1]}, timeout=0.01)
    unblocked.set()
    assert report.failures == {0: "The run took longer than 0.01 s."}


def test_async_function_is_awaited_even_inside_an_event_loop():
    async def simulate(inputs):
        await asyncio.sleep(0)
        return {"f": 2 * inputs["x"]}

    async def evaluate_in_notebook():
        return evaluate_columns(simulate, {"x": [4]})

    assert asyncio.run(evaluate_in_notebook()).outputs.columns[0].numbers == [8]


@pytest.mark.parametrize("vectorized", [False, True])
def test_inactive_variable_is_absent_from_inputs(vectorized):
    variables = [
        {"name": "x", "low": 0, "high": 3},
        {"name": "count", "low": 0, "high": 9, "integer": True, "active_if": "x > 1"},
    ]
    report = evaluate_columns(
        lambda inputs: {"f": inputs["x"] + inputs.get("count", 100)},
        {"x": [2, 0, 3, 1], "count": [5, math.nan, 7, math.nan]},
        variables,
        vectorized=vectorized,
    )
    assert report.outputs.columns[0].numbers == [7, 100, 10, 101]


def test_truncated_and_dropped_outputs_are_noted():
    outputs = {"f": 1, "log": "a" * 100_001, "series": [0.125] * 50_000, "unit": "kWh"}
    report = evaluate_columns(lambda _: outputs, {"x": [1]})
    assert {column.name for column in report.outputs.columns} == {"f", "log", "unit"}
    truncation_note, drop_note = report.notes
    assert truncation_note == 'Truncated to 100,000 characters: "log".'
    assert drop_note.endswith('bytes: "series".')
    assert evaluate_columns(lambda _: {"f": 1, "log": "a" * 100_000}, {"x": [1]}).notes == []


def test_single_precision_output_keeps_its_decimal_value():
    report = evaluate_columns(lambda _: {"f": np.float32(4.1)}, {"x": [1]})
    assert report.outputs.columns[0].numbers == [4.1]


def test_only_last_failure_of_a_batch_keeps_its_full_text():
    def simulate(_inputs):
        raise ValueError("a" * 5_000)

    failures = evaluate_columns(simulate, {"x": [1, 2, 3]}).failures
    assert [len(failures[index]) for index in range(3)] == [200, 200, 4_000]
