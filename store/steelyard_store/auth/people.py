"""Validating the name under which a person answers."""

from steelyard_store import limits
from steelyard_store.event_log.state import SessionState
from steelyard_store.specs.validation import require_condition


def validate_person(state: SessionState, person: str) -> None:
    """Reject a name that is too long or unprintable, or that would exceed the limit on people."""
    limits.check_request_limit(len(person), limits.MAX_NAME_LENGTH, "characters", "person")
    require_condition(person.isprintable(), "person", f"must be printable text, got {person!r}")
    if not has_room_for_person(state, person):
        limits.check_session_limit(_count_named_people(state) + 1, limits.MAX_PEOPLE, "people")


def has_room_for_person(state: SessionState, person: str) -> bool:
    """Return whether `person` may take part. Those who already do may, even above the limit."""
    is_known = not person or person in state.person_states
    return is_known or _count_named_people(state) < limits.MAX_PEOPLE


def _count_named_people(state: SessionState) -> int:
    return len(state.person_states.keys() - {""})
