"""Converting the caller's values to protobuf messages."""

import difflib
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, SupportsFloat, TypeAlias

from google.protobuf.struct_pb2 import Value

from steelyard import types
from steelyard.connection import create_duration
from steelyard.errors import InvalidArgumentError
from steelyard.names import find_column_index, format_unknown_name_error
from steelyard.v1 import evaluation_pb2, session_pb2

if TYPE_CHECKING:
    from steelyard.tables import DataFrame

DesignSource: TypeAlias = types.Design | Mapping[str, Any]
"""A design, or a mapping of its inputs or of its outcomes."""
DesignSources: TypeAlias = "Iterable[DesignSource] | DataFrame"


def require_int32(value: Any, parameter_name: str) -> int:
    """Return `value` as an `int`, or raise InvalidArgumentError."""
    if not hasattr(value, "__index__") or abs(operator.index(value)) >= 2**31:
        raise InvalidArgumentError(f"{parameter_name} must be a 32-bit integer, got {value!r}.")
    return operator.index(value)


def encode_verdict(
    best: int | None, ranking: Sequence[int] | None, **flags: bool
) -> session_pb2.Verdict:
    """Return the verdict. Exactly one of `best`, `ranking` and the `flags` must be given."""
    if [best is not None, ranking is not None, *map(bool, flags.values())].count(True) != 1:
        *names, last_name = (f"`{name}`" for name in ("best", "ranking", *flags))
        raise InvalidArgumentError(f"Give one of {', '.join(names)} and {last_name}.")
    verdict = session_pb2.Verdict()
    if best is not None:
        verdict.best = require_int32(best, "best")
    elif ranking is not None:
        verdict.ranking.order.extend(require_int32(index, "ranking") for index in ranking)
    else:
        setattr(verdict, next(name for name, is_set in flags.items() if is_set), True)
    return verdict


def is_single_design(source: object) -> bool:
    """Return whether `source` is one design, mapping or pandas Series, and not a collection."""
    return isinstance(source, types.Design) or (hasattr(source, "items") and not _is_table(source))


def encode_inputs(
    sources: DesignSources, input_names: Sequence[str], parameter_name: str = "inputs"
) -> list[session_pb2.Design]:
    """Return a message with the `inputs` of each design. None and NaN mean an absent input."""
    return [
        session_pb2.Design(
            inputs=encode_values(row, f"{parameter_name}[{index}]", skip_missing=True)
        )
        for index, row in enumerate(_list_rows(sources, "inputs", input_names, parameter_name))
    ]


def encode_outcomes(
    sources: DesignSources, objective_names: Sequence[str]
) -> list[session_pb2.Design]:
    """Return a message with the `outcomes` of each option."""
    designs = []
    for index, row in enumerate(_list_rows(sources, "outcomes", objective_names, "options")):
        designs.append(session_pb2.Design())
        for name, value in encode_values(row, f"options[{index}]").items():
            if not value.HasField("number_value"):
                raise InvalidArgumentError(
                    f'options[{index}]["{name}"] must be a number, got {row[name]!r:.80}.'
                )
            designs[-1].outcomes[name] = value.number_value
    return designs


def encode_values(
    values: Mapping[str, Any], parameter_name: str, skip_missing: bool = False
) -> dict[str, Value]:
    """Return finite numbers, texts and booleans as `Value`s. NumPy scalars are accepted."""
    require_mapping(values, parameter_name)
    encoded = {}
    for name, raw_value in values.items():
        value = raw_value.tolist() if hasattr(raw_value, "tolist") else raw_value
        if isinstance(value, bool):
            encoded[str(name)] = Value(bool_value=value)
        elif isinstance(value, str):
            encoded[str(name)] = Value(string_value=value)
        elif isinstance(value, SupportsFloat) and math.isfinite(value):
            encoded[str(name)] = Value(number_value=float(value))
        elif not (skip_missing and is_missing(value)):
            raise InvalidArgumentError(
                f'{parameter_name}["{name}"] must be a finite number, a text or a boolean, '
                f"got {value!r:.80}."
            )
    return encoded


def encode_run_ids(runs: Any) -> list[str]:
    """Return the ids of one run or of several, each given as its id or as an object with `id`."""
    is_collection = isinstance(runs, Iterable) and not isinstance(runs, str)
    run_ids = [getattr(run, "id", run) for run in (runs if is_collection else [runs])]
    for run_id in run_ids:
        if not isinstance(run_id, str):
            raise InvalidArgumentError(f"A run id must be a string, got {run_id!r:.80}.")
    return run_ids


def encode_run_metadata(metadata: types.RunMetadata) -> evaluation_pb2.RunMetadata:
    message = evaluation_pb2.RunMetadata(
        host=metadata.host,
        output_directory=str(metadata.output_directory),
        model_tag=metadata.model_tag,
        attempt=metadata.attempt,
    )
    if metadata.start_time is not None:
        # `astimezone` reads a naive time as local; protobuf would read it as UTC.
        message.start_time.FromDatetime(metadata.start_time.astimezone())
    if metadata.duration_seconds is not None:
        message.duration.CopyFrom(create_duration(metadata.duration_seconds))
    return message


def _list_rows(
    sources: Any, design_field: str, known_names: Sequence[str], parameter_name: str
) -> list[Mapping[str, Any]]:
    if _is_table(sources):
        cells = sources.astype(object).where(sources.notna(), None)
        columns = {str(header): column.tolist() for header, column in cells.items()}
        return select_rows(columns, known_names)
    if is_single_design(sources) or isinstance(sources, str) or not isinstance(sources, Iterable):
        raise InvalidArgumentError(
            f"{parameter_name} must be a list of dicts or a DataFrame, got {sources!r:.80}."
        )
    return [getattr(x, design_field) if isinstance(x, types.Design) else x for x in sources]


def select_rows(
    columns: Mapping[str, Sequence[Any]], known_names: Sequence[str]
) -> list[Mapping[str, Any]]:
    """Return a table's rows, with the columns that `known_names` match, under those names."""
    headers = list(columns)
    indices = {name: find_column_index(name, headers) for name in known_names or headers}
    unused = [header for index, header in enumerate(headers) if index not in indices.values()]
    for name, index in indices.items():
        # Other columns are ignored, but a misspelled optional input must not be.
        if index is None and difflib.get_close_matches(name, unused, cutoff=0.8):
            raise InvalidArgumentError(format_unknown_name_error(name, headers))
    return [
        {name: row[index] for name, index in indices.items() if index is not None}
        for row in zip(*columns.values(), strict=True)
    ]


def require_mapping(values: object, parameter_name: str) -> None:
    """Raise InvalidArgumentError unless `values` has `items`, as a dict and a Series do."""
    if not hasattr(values, "items"):
        raise InvalidArgumentError(f"{parameter_name} must be a dict, got {values!r:.80}.")


def _is_table(source: object) -> bool:
    return hasattr(source, "itertuples")


def is_missing(value: object) -> bool:
    """Return whether `value` is None or NaN."""
    return value is None or (isinstance(value, float) and math.isnan(value))
