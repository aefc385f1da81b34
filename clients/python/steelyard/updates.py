"""The updatable fields of a spec, and the diff between a session's spec and an edited copy."""

from copy import deepcopy
from typing import Any

from steelyard.session_kind import SessionKind
from steelyard.specs import message_to_dict
from steelyard.v1.session_pb2 import Session
from steelyard.v1.spec_pb2 import Spec

UPDATABLE_PATHS = (
    "name",
    "variables",
    "constraints",
    "constraint_probability",
    "baseline",
    "simulator.budget",
    "preferences.options",
    "preferences.risk_level",
)
PATH_BY_KEYWORD = {path.rpartition(".")[2]: path for path in UPDATABLE_PATHS}
"""Maps the keyword arguments of `Session.update` to field mask paths."""


def list_changed_fields(session: Session, edited_spec: Spec) -> list[str]:
    """Return the paths of the fields in which `edited_spec` differs from the session's spec."""
    old_fields = _flatten_spec(session.spec)
    new_fields = _flatten_spec(_apply_service_defaults(edited_spec, session))
    paths = old_fields | new_fields
    return [path for path in paths if old_fields.get(path) != new_fields.get(path)]


def _apply_service_defaults(edited_spec: Spec, session: Session) -> Spec:
    """Return a copy with what the service infers: a target's goal, and a table's units."""
    spec = deepcopy(edited_spec)
    for objective in spec.objectives:
        objective.goal = objective.goal or "target"
    if SessionKind.from_session(session).has_table:
        for group in ("variables", "uncertainties", "objectives"):
            pairs = zip(getattr(spec, group), getattr(session.spec, group), strict=False)
            for edited, stored in pairs:
                edited.unit = edited.unit or stored.unit
    return spec


def _flatten_spec(spec: Spec) -> dict[str, Any]:
    fields = message_to_dict(spec)
    for group in ("simulator", "preferences"):
        fields |= {f"{group}.{name}": value for name, value in fields.pop(group, {}).items()}
    return fields
