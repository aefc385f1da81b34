"""Voters, added comparisons, retractions, invitations, and the limit on people."""

import math
import uuid

import pytest

from steelyard import errors
from steelyard.v1.operations_pb2 import CreateTokenRequest
from steelyard.v1.session_pb2 import Design
from steelyard_store import limits
from steelyard_store.auth import tokens
from steelyard_store.auth.invitations import create_exclusive_token
from steelyard_store.sessions import answers
from steelyard_store.v1.log_pb2 import Asked, Step
from tests.helpers.problems import SLOW_SIMULATOR_SPEC

OUTCOMES = [{"f": 1, "g": 2}, {"f": 2, "g": 1}]
OPTIONS = [Design(outcomes=outcomes) for outcomes in OUTCOMES]


@pytest.fixture
def session(start_session):
    return start_session(SLOW_SIMULATOR_SPEC)


def test_person_who_only_skipped_has_no_vote(session):
    session.submit_answer(session.open_query(OPTIONS, "Ada"), skip=True)
    session.submit_answer(session.open_query(OPTIONS, "Bob"), same=True)
    assert session.state.respondents == ["Bob"]


def test_added_comparison_is_an_answer_that_replaces_the_open_query(session):
    session.open_query(OPTIONS)
    input_version = session.state.get_input_version("")
    answer = session.add_comparison(*OUTCOMES, best=1)
    assert (answer.added, answer.verdict.best, list(answer.query.options)) == (True, 1, OPTIONS)
    assert session.state.get_open_query("") is None
    assert session.state.get_input_version("") != input_version
    assert session.undo_answer() == answer
    assert session.state.get_input_version("") == input_version


@pytest.mark.parametrize(
    ("outcomes", "best", "message"),
    [
        (OUTCOMES[:1], 0, "from 2 to 4 designs, got 1"),
        ([{"f": 1}, OUTCOMES[1]], 0, r'options\[0\].outcomes has no value for "g"'),
        ([OUTCOMES[0], {"f": 1, "g": 1, "h": 1}], 0, '"h"'),
        ([OUTCOMES[0], {"f": 1, "g": math.inf}], 0, 'finite, got inf for "g"'),
        (OUTCOMES, 2, "index from 0 to 1, got 2"),
    ],
)
def test_invalid_comparison_is_refused(session, outcomes, best, message):
    with pytest.raises(errors.InvalidArgumentError, match=message):
        session.add_comparison(*outcomes, best=best)
    assert session.state.revision == 1


def test_all_retracted_queries_are_asked_again(session):
    query_ids = [session.compare_designs(OPTIONS).query.id for _ in range(3)]
    session.undo_answer()
    session.undo_answer(query_id=query_ids[0])
    for query_id in (query_ids[0], query_ids[2]):
        assert answers.get_next_query(session.state, "").query.id == query_id
        session.submit_answer(query_id)
    assert session.state.get_open_query("") is None


def test_only_one_of_two_simultaneous_newcomers_gets_the_last_seat(session, journal):
    for index in range(limits.MAX_PEOPLE - 1):
        session.open_query(OPTIONS, f"person {index}")
    steps = [Step(asked=Asked(options=OPTIONS, person=name)) for name in ("Ada", "Bob")]
    for step in steps:
        answers.get_next_query(session.state, step.asked.person)
    for step in steps:
        journal.commit_change(
            session.id, lambda state, step=step: answers.build_query_change(state, step)
        )
    assert answers.get_next_query(session.state, "Ada").HasField("query")
    with pytest.raises(errors.ResourceExhaustedError, match="at most 50 people"):
        answers.get_next_query(session.state, "Bob")


def test_overfull_session_serves_its_people(session):
    for index in range(limits.MAX_PEOPLE + 1):
        session.open_query(OPTIONS, f"person {index}")
    assert answers.get_next_query(session.state, "person 50").HasField("query")
    assert session.add_comparison(*OUTCOMES).added
    with pytest.raises(errors.ResourceExhaustedError):
        session.add_comparison(*OUTCOMES, person="Ada")


def build_invitation(session, person):
    token = {"role": "decision_maker", "session_ids": [session.id], "person": person}
    return CreateTokenRequest(request_id=uuid.uuid4().hex, token=token)


@pytest.mark.parametrize("create_first_token", [create_exclusive_token, tokens.create_token])
def test_name_has_one_active_invitation(session, journal, create_first_token):
    """`tokens.create_token` logs no event, like a token of format 1."""
    request = build_invitation(session, "Ada")
    token = create_first_token(journal, request, "secret")
    with pytest.raises(errors.AlreadyExistsError, match=f"first revoke its token, {token.id}"):
        create_exclusive_token(journal, build_invitation(session, "Ada"), "secret")
    assert create_exclusive_token(journal, request, "secret") == token
    assert [active.id for active in tokens.list_tokens(journal)] == [token.id]
    tokens.revoke_token(journal, token.id)
    assert (
        create_exclusive_token(journal, build_invitation(session, "Ada"), "secret").person == "Ada"
    )


def test_only_one_of_two_simultaneous_invitations_succeeds(session, journal):
    requests = [build_invitation(session, "Ada") for _ in range(2)]
    first_token, _ = (tokens.create_token(journal, request, "secret") for request in requests)
    with pytest.raises(errors.AlreadyExistsError):
        create_exclusive_token(journal, requests[1], "secret")
    assert create_exclusive_token(journal, requests[0], "secret") == first_token
