"""The sentences that describe a change, for its reply and the session's history."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from google.protobuf.json_format import MessageToDict

from steelyard.v1.evaluation_pb2 import Evaluation
from steelyard.v1.spec_pb2 import Spec

MAX_NAMED_RUNS = 20
MAX_VALUE_LENGTH = 200
NOUNS_BY_FIELD = {
    "variables": "variable",
    "uncertainties": "uncertainty",
    "objectives": "objective",
    "outputs": "bounds of the output",
}


def describe_run_ids(runs: Sequence[Evaluation]) -> str:
    """Return the ids of the first runs, and the number of the others."""
    text = ", ".join(run.id for run in runs[:MAX_NAMED_RUNS])
    omitted_count = len(runs) - MAX_NAMED_RUNS
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text


def describe_spec_changes(old_spec: Spec, new_spec: Spec) -> Iterator[str]:
    """Yield a sentence for each difference between two specs."""
    old, new = (
        MessageToDict(spec, preserving_proto_field_name=True) for spec in (old_spec, new_spec)
    )
    for field, noun in NOUNS_BY_FIELD.items():
        old_items, new_items = (
            {item["name"]: item for item in fields.pop(field, [])} for fields in (old, new)
        )
        for name in old_items | new_items:
            label = f'the {noun} "{name}"'
            if name in old_items and name in new_items:
                yield from _describe_fields(old_items[name], new_items[name], "", f" of {label}")
            else:
                yield f"{'Added' if name in new_items else 'Removed'} {label}."
    old_constraints, new_constraints = old.pop("constraints", []), new.pop("constraints", [])
    for text in dict.fromkeys(old_constraints + new_constraints):
        if (text in old_constraints) != (text in new_constraints):
            verb = "Added" if text in new_constraints else "Removed"
            yield f"{verb} the constraint {_format_value(text)}."
    for group in ("simulator", "preferences"):
        yield from _describe_fields(old.pop(group, {}), new.pop(group, {}), f"{group}.", "")
    yield from _describe_fields(old, new, "", "")


def _describe_fields(
    old: Mapping[str, Any], new: Mapping[str, Any], prefix: str, suffix: str
) -> Iterator[str]:
    for key in {**old, **new}:
        label = f"{prefix}{key}{suffix}"
        if key not in new:
            yield f"Removed {label}."
        elif key not in old:
            yield f"Set {label} to {_format_value(new[key])}."
        elif old[key] != new[key]:
            yield f"Changed {label} from {_format_value(old[key])} to {_format_value(new[key])}."


def _format_value(value: object) -> str:
    if isinstance(value, str):
        text = f'"{value}"'
    else:
        text = json.dumps(value, ensure_ascii=False, sort_keys=True).removesuffix(".0")
    return text if len(text) <= MAX_VALUE_LENGTH else f"{text[:MAX_VALUE_LENGTH]}…"
