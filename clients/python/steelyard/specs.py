"""Parsing a spec, or another protobuf message, from a file or a dict."""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from google.protobuf import json_format
from google.protobuf.message import Message

from steelyard.errors import InvalidArgumentError
from steelyard.names import format_unknown_name_error
from steelyard.v1.spec_pb2 import Spec

MessageT = TypeVar("MessageT", bound=Message)

SpecSource = Spec | Mapping[str, Any] | str | PathLike[str]

MAX_SPEC_BYTES = 2**20
MAX_NESTING_DEPTH = 16


def read_spec(source: SpecSource) -> Spec:
    """Return the `Spec` for a dict, or for the path of a YAML or JSON file."""
    if isinstance(source, Spec):
        return source
    fields = source if isinstance(source, Mapping) else _load_spec_file(Path(source))
    return parse_message(fields, Spec())


def get_measured_objectives(spec: Spec) -> list[str]:
    """Return the names of the objectives that have no formula: table columns or outputs."""
    return [objective.name for objective in spec.objectives if not objective.formula]


def parse_message(fields: object, message: MessageT) -> MessageT:
    """Fill `message` from its JSON mapping, and return it. Tuples and NumPy values are accepted."""
    if not isinstance(fields, Mapping):
        raise InvalidArgumentError("A spec must be a mapping, with keys such as `objectives`.")
    try:
        text = _encode_json(fields)
        return json_format.Parse(text, message, max_recursion_depth=MAX_NESTING_DEPTH)
    except (json_format.ParseError, ValueError, TypeError, RecursionError) as error:
        if isinstance(error, json_format.ParseError):
            _reject_unknown_keys(fields, message.DESCRIPTOR)
        raise InvalidArgumentError(f"Cannot use this {type(message).__name__}: {error}") from None


def message_to_dict(message: Message) -> dict[str, Any]:
    """Return the JSON mapping of `message`, with snake_case keys."""
    return json_format.MessageToDict(message, preserving_proto_field_name=True)


def _encode_json(fields: Mapping[str, Any]) -> str:
    # YAML aliases can expand a small file exponentially, so the size is checked incrementally.
    chunks, total_length = [], 0
    for chunk in json.JSONEncoder(default=_convert_to_json_type).iterencode(fields):
        chunks.append(chunk)
        total_length += len(chunk)
        if total_length > 2 * MAX_SPEC_BYTES:
            raise ValueError(f"it is larger than {MAX_SPEC_BYTES:,} bytes")
    return "".join(chunks)


def _convert_to_json_type(value: Any) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _reject_unknown_keys(value: object, descriptor: Any, path: str = "") -> None:
    """Report an unknown key by its path in the spec; protobuf's own error names message types."""
    if isinstance(value, list | tuple):
        for index, item in enumerate(value):
            if isinstance(item, Mapping):
                _reject_unknown_keys(item, descriptor, f"{path}[{index}]")
    elif isinstance(value, Mapping) and not descriptor.GetOptions().map_entry:
        field_by_key = {key: f for f in descriptor.fields for key in (f.name, f.json_name)}
        for key, item in value.items():
            if key not in field_by_key:
                text = format_unknown_name_error(str(key), list(descriptor.fields_by_name), "field")
                raise InvalidArgumentError(f"{path}: {text}" if path else text, field=path)
            nested_type = field_by_key[key].message_type
            if nested_type and nested_type.full_name.startswith("steelyard."):
                _reject_unknown_keys(item, nested_type, f"{path}.{key}" if path else key)


def _load_spec_file(path: Path) -> object:
    # Imported lazily, because most commands read no file.
    import yaml

    from steelyard.spec_yaml import SpecLoader, build_strict_dict

    try:
        if path.stat().st_size > MAX_SPEC_BYTES:
            raise InvalidArgumentError(f"{path} is larger than {MAX_SPEC_BYTES:,} bytes.")
        with path.open("rb") as file:
            if path.suffix.lower() == ".json":
                return json.load(file, object_pairs_hook=build_strict_dict)
            return yaml.load(file, SpecLoader)
    except OSError as error:
        raise InvalidArgumentError(f"Cannot read {path}: {error.strerror}.") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InvalidArgumentError(f"Cannot read {path}: {error}") from None
