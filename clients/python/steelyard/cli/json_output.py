"""The output of `--json`."""

import json
from dataclasses import asdict, is_dataclass
from typing import Any


def print_json(value: object) -> None:
    """Print `value`, which may contain dataclasses and protobuf messages, as indented JSON."""
    print(json.dumps(value, indent=2, default=_convert_to_json_type))


def _convert_to_json_type(value: Any) -> object:
    from google.protobuf.message import Message

    from steelyard.specs import message_to_dict

    if isinstance(value, Message):
        return message_to_dict(value)
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else str(value)
