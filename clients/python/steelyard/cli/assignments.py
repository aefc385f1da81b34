"""Reading designs from NAME=VALUE arguments and from table files."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from steelyard.cli.options import split_assignments
from steelyard.encoding import select_rows
from steelyard.formatting import format_exact
from steelyard.session import Session
from steelyard.types import Values


def parse_values(session: Session, assignments: Iterable[str]) -> Values:
    """Return NAME=VALUE texts as values: one of the input's choices, or a number, or text."""
    return _convert_values(session, split_assignments(assignments))


def parse_value_list(session: Session, text: str) -> Values:
    """Like `parse_values`, for one text such as "cost=900, energy=40"."""
    return parse_values(session, re.split(r",(?=[^,]*=)", text))


def read_designs(
    session: Session,
    assignments: Iterable[str],
    table_path: Path | None,
    table_format: Mapping[str, Any],
) -> list[Values]:
    """Return the inputs of one design from `assignments`, or of each row of a table file."""
    if bool(assignments) == bool(table_path):
        raise click.UsageError("Give either NAME=VALUE arguments or --table.")
    if table_path is None:
        return [parse_values(session, assignments)]
    from steelyard.tables import read_table

    table = read_table(table_path, session.numeric_inputs, **table_format)
    columns = {column.name: column.numbers or column.texts or [] for column in table.columns}
    rows = select_rows(columns, session.decoder.input_names)
    return [
        _convert_values(session, {name: x for name, x in row.items() if x != ""}) for row in rows
    ]


def _convert_values(session: Session, values: Mapping[str, float | str]) -> Values:
    spec = session.message.spec
    inputs: list[Any] = [*spec.variables, *spec.uncertainties]
    choices_by_name = {item.name: list(item.choices) for item in inputs}
    for scenario in spec.scenarios:
        for name, value in scenario.values.items():
            choices_by_name[name].append(value)
    return {
        name: _convert_value(value, choices_by_name.get(name, [])) for name, value in values.items()
    }


def _convert_value(value: float | str, choices: list[Any]) -> float | str | bool:
    text = value if isinstance(value, str) else format_exact(value)
    for choice in choices:
        if choice.HasField("string_value") and choice.string_value == text:
            return text
        if choice.HasField("bool_value") and text.lower() in ("true", "1", "false", "0"):
            return text.lower() in ("true", "1")
    with suppress(ValueError):
        return float(value)
    return value
