"""An EnergyPlus model whose objects can be edited, in IDF or epJSON."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from steelyard.errors import InvalidArgumentError

Fields = Mapping[str, str | int]
"""Values by epJSON field name. An empty string selects the field's default."""

IDF_RESERVED_CHARACTER = re.compile(r"[,;!\x00-\x1f]")
# The position of each field that is written, counted from the object type at 0.
IDF_FIELD_INDICES = {
    "Output:Meter": {"key_name": 1, "reporting_frequency": 2},
    "Output:SQLite": {"option_type": 1},
    "Output:Variable": {"key_value": 1, "variable_name": 2, "reporting_frequency": 3},
    "RunPeriod": {
        "begin_month": 2,
        "begin_day_of_month": 3,
        "end_month": 5,
        "end_day_of_month": 6,
        "end_year": 7,
    },
    "SimulationControl": {"run_simulation_for_weather_file_run_periods": 5},
}


class BuildingModel(ABC):
    """The edits that prepare a model for a run. Type patterns are regular expressions."""

    suffix: str

    @abstractmethod
    def list_names(self, type_pattern: str) -> list[str]:
        """Return the names of the objects whose type matches."""

    @abstractmethod
    def add_object(self, object_type: str, fields: Fields) -> None:
        """Add an object of a type in `IDF_FIELD_INDICES`."""

    @abstractmethod
    def update_objects(self, object_type: str, fields: Fields) -> None:
        """Set fields of every object of a type in `IDF_FIELD_INDICES`."""

    @abstractmethod
    def remove_objects(self, type_pattern: str, kept_name: str | None = None) -> None:
        """Remove the objects whose type matches, except the one called `kept_name`."""

    @abstractmethod
    def remove_diagnostic(self, key: str) -> None:
        """Remove a key from Output:Diagnostics. Its other keys can change the results."""

    @abstractmethod
    def serialize_model(self) -> str:
        """Return the text of the model's file."""


class IdfModel(BuildingModel):
    """A list of objects, each a list of its type and its fields. `text` has no comments."""

    suffix = ".idf"

    def __init__(self, text: str) -> None:
        chunks = filter(str.strip, text.split(";"))
        self._objects = [[field.strip() for field in chunk.split(",")] for chunk in chunks]

    def list_names(self, type_pattern: str) -> list[str]:
        return ["".join(item[1:2]) for item in self._find_objects(type_pattern)]

    def add_object(self, object_type: str, fields: Fields) -> None:
        self._objects.append([object_type])
        _set_idf_fields(self._objects[-1], object_type, fields)

    def update_objects(self, object_type: str, fields: Fields) -> None:
        for item in self._find_objects(object_type):
            _set_idf_fields(item, object_type, fields)

    def remove_objects(self, type_pattern: str, kept_name: str | None = None) -> None:
        self._objects = [
            item
            for item in self._objects
            if not _matches_type(type_pattern, item[0]) or item[1:2] == [kept_name]
        ]

    def remove_diagnostic(self, key: str) -> None:
        for item in self._find_objects("Output:Diagnostics"):
            item[:] = [field for field in item if field.lower() != key.lower()]
            if len(item) == 1:
                self._objects.remove(item)

    def serialize_model(self) -> str:
        # One field per line, because ExpandObjects truncates long lines.
        return "".join(",\n  ".join(item) + ";\n\n" for item in self._objects)

    def _find_objects(self, type_pattern: str) -> list[list[str]]:
        return [item for item in self._objects if _matches_type(type_pattern, item[0])]


class JsonModel(BuildingModel):
    """The objects of an epJSON file, by type and name."""

    suffix = ".epJSON"

    def __init__(self, objects: dict[str, dict[str, Any]]) -> None:
        self._objects = objects

    def list_names(self, type_pattern: str) -> list[str]:
        return [name for key in self._find_types(type_pattern) for name in self._objects[key]]

    def add_object(self, object_type: str, fields: Fields) -> None:
        objects = self._objects.setdefault(object_type, {})
        objects[f"Steelyard {len(objects) + 1}"] = dict(fields)

    def update_objects(self, object_type: str, fields: Fields) -> None:
        objects = self._objects.get(object_type, {})
        for name, item in objects.items():
            objects[name] = {key: x for key, x in (item | dict(fields)).items() if x != ""}

    def remove_objects(self, type_pattern: str, kept_name: str | None = None) -> None:
        for object_type in self._find_types(type_pattern):
            objects = self._objects.pop(object_type)
            if kept_name is not None and kept_name in objects:
                self._objects[object_type] = {kept_name: objects[kept_name]}

    def remove_diagnostic(self, key: str) -> None:
        for item in self._objects.get("Output:Diagnostics", {}).values():
            entries = item.get("diagnostics", [])
            item["diagnostics"] = [x for x in entries if x.get("key", "").lower() != key.lower()]

    def serialize_model(self) -> str:
        return json.dumps(self._objects, indent=1)

    def _find_types(self, type_pattern: str) -> list[str]:
        return [name for name in self._objects if _matches_type(type_pattern, name)]


def format_idf_field(value: float | str) -> str:
    """Return `value` as an IDF field. IDF has no quoting, so a reserved character is rejected."""
    text = str(value)
    if IDF_RESERVED_CHARACTER.search(text):
        raise InvalidArgumentError(
            f"An IDF field cannot contain {text!r}: remove , ; ! and line breaks, or use epJSON."
        )
    return text


def _matches_type(type_pattern: str, object_type: str) -> bool:
    return re.fullmatch(type_pattern, object_type, re.IGNORECASE) is not None


def _set_idf_fields(item: list[str], object_type: str, fields: Fields) -> None:
    for name, value in fields.items():
        index = IDF_FIELD_INDICES[object_type][name]
        item.extend([""] * (index + 1 - len(item)))
        item[index] = format_idf_field(value)
