"""Parsing a table of runs into rows: their inputs, outputs, status and metadata."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum

import numpy as np
from google.protobuf.struct_pb2 import Value

from steelyard.errors import InvalidArgumentError
from steelyard.names import RESERVED_SUFFIX, format_unknown_name_error, get_name_key
from steelyard.run_files import RunColumn
from steelyard.tables.numbers import is_missing
from steelyard.v1.evaluation_pb2 import Evaluation
from steelyard.v1.session_pb2 import Column, Table
from steelyard_store.columns import Array, Arrays, column_to_array, encode_row, is_text
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_store.specs.row_screening import get_row_numbers
from steelyard_store.specs.table_columns import (
    BOOLEAN_WORDS,
    create_text_cell_error,
    find_columns,
    match_choices,
)


class Status(Enum):
    """What a status column says about a row. Each value is a pattern of the words for it."""

    COMPLETE = (
        r"|(?:in)?completed?|success(?:ful)?|succeeded|ok|done|finished|pass(?:ed)?|converged"
    )
    UNFINISHED = (
        r"running|pending|waiting|queued|open|new|submitted|started|in progress|candidate|staged"
        r"|scheduled|planned|withdrawn"
    )
    STOPPED = r"pruned|(?:early )?stopped|abandoned|cancell?ed|aborted|killed"
    FAILED = r"fail(?:ed|ure)?|error(?:ed)?|crash(?:ed)?|timeout|timed out|diverged|not converged"


_STATUS_HEADER = re.compile(r"(?:(?:trial|run|job)[ _]?)?(?:state|status)")
_FALSE_WORDS = {"0", "ok", *(word for word, value in BOOLEAN_WORDS.items() if not value)}


@dataclass(frozen=True)
class RunRow:
    """One row. `run` holds the values in its cells, and no id or state.

    `run_id` and `session_id` are empty unless the row names an existing run and its session.
    """

    number: int
    run: Evaluation
    run_id: str
    session_id: str
    status: Status
    is_predicted: bool


class RunTable:
    """A table whose columns are assigned to the spec's inputs and outputs, and to our own names.

    Attributes:
        extra_outputs: The remaining columns by header, which are stored with each run.
        missing_inputs: The unconditional inputs that have no column.
        missing_outputs: The outputs that have no column.
    """

    def __init__(self, table: Table, compiled_spec: CompiledSpec) -> None:
        self.compiled_spec = compiled_spec
        self.row_numbers = get_row_numbers(table)
        self.headers = [column.name for column in table.columns]
        columns = [column for column in table.columns if not column.name.endswith(RESERVED_SUFFIX)]
        input_names, output_names = compiled_spec.input_names, compiled_spec.output_names
        bound = find_columns(input_names + output_names, columns, input_names + output_names)
        self.missing_outputs = [name for name in output_names if name not in bound]
        if output_names and self.missing_outputs == output_names:
            raise self.create_missing_column_error(output_names[0])
        self.missing_inputs = [
            name
            for name in input_names
            if name not in bound and name not in compiled_spec.activation_conditions
        ]
        arrays = {name: self._convert_column(name, column) for name, column in bound.items()}
        self.inputs = {name: arrays[name] for name in input_names if name in arrays}
        self._outputs = {name: arrays[name] for name in output_names if name in arrays}
        bound_headers = {column.name for column in bound.values()}
        unbound = [column for column in table.columns if column.name not in bound_headers]
        own_columns = _find_own_columns(unbound)
        self._own_arrays = {name: column_to_array(column) for name, column in own_columns.items()}
        unused_headers = {column.name for column in own_columns.values()}
        if own_columns.keys() & {RunColumn.SESSION, RunColumn.NONDOMINATED}:
            # Our exports hold the results of formulas too, which are computed again.
            unused_headers.update(compiled_spec.formulas)
        self.extra_outputs: Arrays = {
            column.name: column_to_array(column)
            for column in unbound
            if column.name not in unused_headers and not column.name.endswith(RESERVED_SUFFIX)
        }

    def create_missing_column_error(self, name: str) -> InvalidArgumentError:
        """Return the error for an input or an output without a column."""
        return InvalidArgumentError(format_unknown_name_error(name, self.headers))

    def iterate_rows(self) -> Iterator[RunRow]:
        """Yield the rows in order. An empty cell is absent from a run's inputs and outputs."""
        for index, number in enumerate(self.row_numbers.tolist()):
            cells = _encode_filled_cells(self._own_arrays, index)
            texts = dict.fromkeys(RunColumn, "") | {
                RunColumn(name): value.string_value for name, value in cells.items()
            }
            run = Evaluation(
                inputs=_encode_filled_cells(self.inputs, index),
                outputs=_encode_filled_cells(self.extra_outputs | self._outputs, index),
                failure=_parse_failure(cells.get(RunColumn.FAILURE, Value())),
                excluded=_is_true(cells.get(RunColumn.EXCLUDED, Value())),
                exclusion_reason=texts[RunColumn.EXCLUSION_REASON],
                notes=texts[RunColumn.NOTES].splitlines(),
            )
            _read_metadata(cells, run)
            word = texts[RunColumn.STATE]
            status = _parse_status(word)
            if status is None:
                raise InvalidArgumentError(
                    f'Row {number}: the status "{word:.80}" is unknown. Write "complete", '
                    '"running", "pruned" or "failed", or delete the column.'
                )
            if status is Status.FAILED and not run.failure:
                run.failure = f"Its status is {word}."
            if status is Status.STOPPED:
                run.excluded = True
                run.exclusion_reason = f"Its status is {word}, so its outputs are not final."
            run_id, session_id = texts[RunColumn.EVALUATION], texts[RunColumn.SESSION]
            is_predicted = _is_true(cells.get(RunColumn.PREDICTED, Value()))
            yield RunRow(number, run, run_id, session_id, status, is_predicted)

    def _convert_column(self, name: str, column: Column) -> Array:
        cells = column_to_array(column)
        choices_by_name = self.compiled_spec.get_choices_by_name()
        if name in choices_by_name:
            return match_choices(cells, choices_by_name[name])
        if not is_text(cells):
            return cells
        if all(is_missing(text) or text.lower() in BOOLEAN_WORDS for text in cells):
            return np.array([BOOLEAN_WORDS.get(text.lower(), np.nan) for text in cells])
        raise create_text_cell_error(name, cells, self.row_numbers)


def _find_own_columns(columns: list[Column]) -> dict[str, Column]:
    """Return our columns by name. One whose header has our suffix wins over a plain header."""
    own_columns: dict[str, Column] = {}
    for column in sorted(columns, key=lambda column: column.name.count(RESERVED_SUFFIX)):
        key = get_name_key(column.name.replace(RESERVED_SUFFIX, ""))
        if _STATUS_HEADER.fullmatch(key):
            if _has_status_words(column):
                own_columns[RunColumn.STATE] = column
        elif key == RunColumn.PREDICTED and column.numbers:
            continue  # A model's predicted value, and not our flag.
        elif key in list(RunColumn):
            own_columns[key] = column
    # These plain words are ours only beside a column that marks the file as our export.
    for name, companion in (
        (RunColumn.SESSION, RunColumn.EVALUATION),
        (RunColumn.FEASIBLE, RunColumn.NONDOMINATED),
    ):
        if companion not in own_columns:
            own_columns.pop(name, None)
    return own_columns


def _has_status_words(column: Column) -> bool:
    """Return whether `column` holds the status of runs, and not another state such as a valve's."""
    words = {text.lower() for text in column.texts} - {""}
    return any(map(_parse_status, words - {"open", "new"}))


def _encode_filled_cells(arrays: Mapping[str, Array], row_index: int) -> dict[str, Value]:
    cells = encode_row(arrays, row_index)
    return {name: value for name, value in cells.items() if value != Value(string_value="")}


def _parse_status(text: str) -> Status | None:
    # The prefix is that of an enum's text, as in "TrialState.PRUNED".
    word = re.sub(r"^\w+\.(?=\w)", "", text).lower().replace("_", " ")
    return next((status for status in Status if re.fullmatch(status.value, word)), None)


def _is_true(cell: Value) -> bool:
    return bool(cell.number_value or BOOLEAN_WORDS.get(cell.string_value.lower()))


def _parse_failure(cell: Value) -> str:
    """Return the reason in a `failure` cell, which holds text or a nonzero exit status."""
    if cell.number_value:
        return f"Status {cell.number_value:g}."
    text = cell.string_value
    is_placeholder = is_missing(text) and _parse_status(text) is not Status.FAILED
    return "" if is_placeholder or text.lower() in _FALSE_WORDS else text


def _read_metadata(cells: Mapping[str, Value], run: Evaluation) -> None:
    """Fill in `run.metadata`. A time or a count that is not valid is left out."""
    texts = {name: cell.string_value or f"{cell.number_value:.15g}" for name, cell in cells.items()}
    for field_name, column in (
        ("host", RunColumn.HOST),
        ("output_directory", RunColumn.OUTPUT_DIRECTORY),
        ("model_tag", RunColumn.MODEL_TAG),
    ):
        if column in texts:
            setattr(run.metadata, field_name, texts[column])
    with suppress(KeyError, ValueError):
        start_time = texts[RunColumn.START_TIME]
        run.metadata.start_time.FromJsonString(start_time)
    with suppress(KeyError, ValueError):
        duration = f"{float(texts[RunColumn.SECONDS]):.6f}s"
        run.metadata.duration.FromJsonString(duration)
    with suppress(KeyError, ValueError):
        run.metadata.attempt = int(texts[RunColumn.ATTEMPT])
