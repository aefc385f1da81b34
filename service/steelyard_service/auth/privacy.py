"""Removing from a response what its caller may not learn about other people."""

from collections.abc import MutableMapping
from typing import Any

from steelyard.errors import PermissionDeniedError
from steelyard.v1.operations_pb2 import Token
from steelyard.v1.session_pb2 import Menu, Session
from steelyard.v1.spec_pb2 import Spec
from steelyard_store.auth.tokens import DECISION_MAKER, OWNER


def can_see_other_people(token: Token, spec: Spec) -> bool:
    """Return whether the token may see other people's names, importances and satisfaction."""
    return token.role == OWNER or (token.role == DECISION_MAKER and spec.preferences.share_people)


def redact_session(token: Token, session: Session) -> Session:
    """Remove the other people from `session` in place if the token may not see them."""
    if not can_see_other_people(token, session.spec):
        _keep_only_person(session.people, token.person)
    return session


def redact_menu(token: Token, spec: Spec, menu: Menu) -> Menu:
    """Remove the other people from `menu` in place if the token may not see them."""
    if not can_see_other_people(token, spec):
        del menu.disagreements[:]
        for merit in menu.merits:
            _keep_only_person(merit.satisfaction, token.person)
    return menu


def check_joint_explanation(token: Token, spec: Spec) -> None:
    """In a small group, the joint importances and the caller's own reveal those of the others."""
    if not can_see_other_people(token, spec):
        raise PermissionDeniedError(
            "The explanation of a joint menu shows other people's importances. The owner can "
            "allow that with `preferences.share_people`.",
            field="joint",
        )


def _keep_only_person(values_by_person: MutableMapping[str, Any], person: str) -> None:
    for other_person in values_by_person.keys() - {person}:
        del values_by_person[other_person]
