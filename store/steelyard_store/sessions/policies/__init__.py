"""One `SessionPolicy` per session kind. Other modules ask the policy and never test the kind."""

from steelyard.session_kind import SessionKind
from steelyard.v1.session_pb2 import Table, TableSummary
from steelyard.v1.spec_pb2 import Spec
from steelyard_store.event_log.state import SessionState
from steelyard_store.sessions.policies.base import SessionPolicy
from steelyard_store.sessions.policies.runs import SlowSimulatorPolicy
from steelyard_store.sessions.policies.search import FastSimulatorPolicy, FormulaPolicy
from steelyard_store.sessions.policies.table import TablePolicy
from steelyard_store.specs.preferences import validate_preferences
from steelyard_store.specs.validation import require_condition, validate_common_fields

POLICIES: dict[SessionKind, SessionPolicy] = {
    policy.kind: policy
    for policy in (TablePolicy(), FormulaPolicy(), FastSimulatorPolicy(), SlowSimulatorPolicy())
}


def get_policy(state: SessionState) -> SessionPolicy:
    """Return the policy of the session's kind."""
    return POLICIES[state.kind]


def get_spec_policy(spec: Spec, table: Table | None) -> SessionPolicy:
    """Return the policy that a session with `spec` and `table` would have."""
    return POLICIES[SessionKind.from_spec(spec, has_table=table is not None)]


def resolve_spec(raw_spec: Spec, table: Table | None) -> tuple[Spec, TableSummary | None]:
    """Validate `raw_spec`. Return a copy with goals and units filled in, and the table summary."""
    validate_common_fields(raw_spec)
    validate_preferences(raw_spec)
    spec = Spec()
    spec.CopyFrom(raw_spec)
    for objective in spec.objectives:
        objective.goal = objective.goal or "target"
    policy = get_spec_policy(spec, table)
    message = "bounds the outputs of a simulator, but the spec has none. Remove it"
    require_condition(policy.has_simulator or not spec.outputs, "outputs", message)
    policy.validate_spec(spec)
    return spec, policy.bind_table(spec, table)
