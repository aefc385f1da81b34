"""Encoding a simulator's results as a `ReportEvaluationRequest`."""

import json
import math
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, SupportsFloat

from steelyard.limits import MAX_FAILURE_LENGTH, MAX_OUTPUT_COUNT
from steelyard.names import format_name_list
from steelyard.result_validation import get_result_error
from steelyard.simulators.errors import RunFailedError
from steelyard.v1.service_pb2 import ReportEvaluationRequest

RunResult = Mapping[str, Any] | RunFailedError
"""The outputs for one row of inputs, or its failure."""

# Long enough for a small image as a data URI.
MAX_TEXT_LENGTH = 100_000
MAX_REPORT_BYTES = 120_000
# The service stores only the last failure of a batch. Short texts keep a batch within one message.
MAX_EARLIER_FAILURE_LENGTH = 200
SHORT_FLOAT_TYPES = ("float16", "float32")


def encode_results(
    results: Sequence[RunResult], required_outputs: Sequence[str]
) -> ReportEvaluationRequest:
    """Return the request that reports one result per row.

    A single run reports its extra outputs too, with notes on those that exceed the size limits. A
    batch reports only `required_outputs`.
    """
    report, rows = ReportEvaluationRequest(), []
    is_batch = len(results) > 1
    for index, result in enumerate(results):
        failure: str | None
        if isinstance(result, RunFailedError):
            outputs, failure = {}, str(result)
        else:
            outputs = {name: _encode_value(value) for name, value in result.items()}
            failure = get_result_error(outputs, required_outputs)
        if failure:
            report.failures[index] = replace_surrogates(failure[-MAX_FAILURE_LENGTH:])
        rows.append({} if failure and is_batch else outputs)
    for index in sorted(report.failures)[:-1]:
        report.failures[index] = report.failures[index][-MAX_EARLIER_FAILURE_LENGTH:]
    if not is_batch:
        rows[0], notes = _fit_outputs(rows[0], required_outputs)
        report.notes.extend(notes)
    for name in required_outputs if is_batch else rows[0]:
        values = [row.get(name, math.nan) for row in rows]
        column = report.outputs.columns.add(name=name)
        column.texts.extend(value for value in values if isinstance(value, str))
        column.numbers.extend(value for value in values if not isinstance(value, str))
    return report


def replace_surrogates(text: str) -> str:
    """Return `text` without the lone surrogates of undecodable bytes, which protobuf rejects."""
    return text.encode(errors="replace").decode()


def _encode_value(value: Any) -> float | str:
    if isinstance(value, str):
        return replace_surrogates(value)
    if (
        getattr(value, "shape", None) == ()
        and str(getattr(value, "dtype", "")) in SHORT_FLOAT_TYPES
    ):
        return float(str(value))  # Widening would turn 4.1 into 4.0999999.
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list) and len(value) == 1:
        return _encode_value(value[0])
    if isinstance(value, SupportsFloat) and not isinstance(value, complex):
        return float(value)
    return json.dumps(value, default=str)


def _fit_outputs(
    outputs: Mapping[str, float | str], required: Sequence[str]
) -> tuple[dict[str, float | str], list[str]]:
    """Return the outputs that fit in one report, and notes on those truncated or dropped.

    The required outputs take precedence, then the smallest.
    """
    values = {name: x[:MAX_TEXT_LENGTH] if isinstance(x, str) else x for name, x in outputs.items()}
    sizes = {name: len(f"{name}{x}".encode(errors="replace")) for name, x in values.items()}
    names = sorted(values, key=lambda name: (name not in required, sizes[name]))[:MAX_OUTPUT_COUNT]
    totals = zip(names, accumulate(sizes[name] for name in names), strict=True)
    kept_names = {name for name, total in totals if total <= MAX_REPORT_BYTES}
    kept = {name: value for name, value in values.items() if name in kept_names}
    notes = []
    if truncated := [x for x in kept if isinstance(kept[x], str) and kept[x] != outputs[x]]:
        notes.append(f"Truncated to {MAX_TEXT_LENGTH:,} characters: {format_name_list(truncated)}.")
    if dropped := [name for name in outputs if name not in kept]:
        notes.append(
            f"Dropped, since a run stores at most {MAX_OUTPUT_COUNT:,} outputs and "
            f"{MAX_REPORT_BYTES:,} bytes: {format_name_list(dropped)}."
        )
    return kept, notes
