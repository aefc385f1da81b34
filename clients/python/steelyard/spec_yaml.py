"""A YAML loader for specs, without YAML 1.1's implicit conversions, that rejects duplicate keys."""

import re
from collections.abc import Iterable
from typing import Any

import yaml

# YAML 1.1 parses `no` and `off` as false, `010` as 8, `1:30` as 90 and `1e-3` as a string.
_SCALAR_PATTERNS = {
    "null": r"~|null|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]*)",
    "float": r"[-+]?((0|[1-9][0-9_]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


class SpecLoader(yaml.SafeLoader):
    """A safe loader in which a plain scalar is a string unless it is a JSON literal."""

    yaml_implicit_resolvers: dict[Any, Any] = {  # noqa: RUF012 (PyYAML's own class attribute)
        None: [
            (f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{pattern})$"))
            for tag, pattern in _SCALAR_PATTERNS.items()
        ]
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """Check the keys as written: construction later copies merged keys into the node."""
        node = super().compose_mapping_node(anchor)
        build_strict_dict((str(key.value), value) for key, value in node.value if key.value != "<<")
        return node

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Drop overridden keys, which would otherwise multiply with each level of merges."""
        super().flatten_mapping(node)
        node.value = list({str(key.value): (key, value) for key, value in node.value}.values())


def build_strict_dict(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Return `dict(pairs)`, but raise ValueError on a duplicate key, which parsers accept."""
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f'the key "{key}" appears twice in one mapping')
        mapping[key] = value
    return mapping
