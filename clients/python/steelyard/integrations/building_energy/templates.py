"""IDF and epJSON templates with {{ placeholders }}. A value can never inject model syntax."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from steelyard.errors import InvalidArgumentError
from steelyard.formulas import Formula
from steelyard.integrations.building_energy.models import (
    BuildingModel,
    IdfModel,
    JsonModel,
    format_idf_field,
)
from steelyard.types import Values

PLACEHOLDER = re.compile(r"\{\{\s*(.*?)\s*\}\}")
IDF_COMMENT = re.compile(r"!.*")


@dataclass(frozen=True)
class Template:
    """An EnergyPlus model with placeholders. `suffix` is ".idf" or ".epJSON"."""

    suffix: str
    text: str

    @classmethod
    def from_file(cls, path: Path) -> "Template":
        """Return the template at `path`, without IDF comments."""
        # Editors save IDF in many encodings; bytes that are not UTF-8 pass through unchanged.
        text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
        if path.suffix.lower() == ".idf":
            return cls(".idf", IDF_COMMENT.sub("", text))
        if path.suffix.lower() != ".epjson":
            raise ValueError(f"the template {path.name} must end in .idf or .epJSON")
        if not isinstance(json.loads(text), dict):
            raise ValueError(f"the template {path.name} must contain a JSON object")
        return cls(".epJSON", text)

    def validate_placeholders(self, choices_by_input: Mapping[str, list[Any]]) -> None:
        """Reject a placeholder that the inputs cannot fill. A continuous input has no choices."""
        text_choices = {
            name: choices if choices and isinstance(choices[0], str) else None
            for name, choices in choices_by_input.items()
        }
        texts = [self.text] if self.suffix == ".idf" else _collect_strings(json.loads(self.text))
        for expression in (match for text in texts for match in PLACEHOLDER.findall(text)):
            if expression not in choices_by_input:
                try:
                    Formula(expression).validate_names(text_choices)
                except InvalidArgumentError as error:
                    raise InvalidArgumentError(f"In the template: {error}") from None

    def render_model(self, values: Values) -> BuildingModel:
        """Return the model with `values` substituted for the placeholders."""
        if self.suffix == IdfModel.suffix:
            return IdfModel(
                PLACEHOLDER.sub(
                    lambda match: format_idf_field(_evaluate_placeholder(match[1], values)),
                    self.text,
                )
            )
        return JsonModel(_render_json(json.loads(self.text), values))


def _evaluate_placeholder(expression: str, values: Values) -> float | str:
    value = values[expression] if expression in values else Formula(expression).evaluate(values)
    if expression in values and isinstance(value, str):
        return value
    number = float(value)
    if not math.isfinite(number):
        raise InvalidArgumentError(f"The placeholder {{{{ {expression} }}}} evaluates to {number}.")
    return int(number) if number.is_integer() else number


def _collect_strings(node: Any) -> list[str]:
    if isinstance(node, dict | list):
        children = [*node, *node.values()] if isinstance(node, dict) else node
        return [text for child in children for text in _collect_strings(child)]
    return [node] if isinstance(node, str) else []


def _render_json(node: Any, values: Values) -> Any:
    """Substitute recursively. A string that is exactly one placeholder takes the value's type."""
    if isinstance(node, dict):
        return {str(_render_json(k, values)): _render_json(v, values) for k, v in node.items()}
    if isinstance(node, list):
        return [_render_json(item, values) for item in node]
    if not isinstance(node, str):
        return node
    leading_match = PLACEHOLDER.match(node)
    if leading_match and leading_match.end() == len(node):
        return _evaluate_placeholder(leading_match[1], values)
    return PLACEHOLDER.sub(lambda match: str(_evaluate_placeholder(match[1], values)), node)
