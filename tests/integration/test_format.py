"""Data stored in format 1 opens and continues, and an unknown event stops the reader.

The files in format_1/ were written by released code. Never regenerate them: a new format gets a
new directory. Each holds the same four sessions, which expected.json describes:

- "cabins": a table with a baseline, an update, a retracted answer, and every kind of verdict.
- "heir": a table that inherits the answers of "cabins".
- "formulas": a search under uncertainty, with two answers.
- "study": a slow simulator with imported, failed, finished and open runs.
"""

import gzip
import json
from pathlib import Path

import pytest

from steelyard import errors
from steelyard.v1 import service_pb2 as pb
from steelyard_store.backends.contract import WriteBatch
from steelyard_store.event_log.journal import Journal
from steelyard_store.v1.log_pb2 import Created, Event
from tests.helpers.in_process_service import InProcessService, call_rpc
from tests.helpers.problems import SLOW_SIMULATOR_SPEC, TABLE_SPEC, evaluate_quadratics
from tests.helpers.processes import BACKENDS

SAMPLE_DIRECTORY = Path(__file__).with_name("format_1")
EXPECTED = json.loads((SAMPLE_DIRECTORY / "expected.json").read_text())
# An `Event` whose only field is an empty message with the unassigned number 1000.
UNKNOWN_EVENT = b"\xc2\x3e\x00"


def describe_answers(session, person):
    request = pb.ListAnswersRequest(session_id=session.id, person=person)
    return [
        {
            "query": answer.query.id,
            "shown": [dict(option.outcomes) for option in answer.query.options],
            "verdict": " ".join(str(answer.verdict).split()),
        }
        for answer in call_rpc(session, "ListAnswers", request).answers
    ]


def describe_runs(session):
    request = pb.ListEvaluationsRequest(session_id=session.id)
    return [
        [
            run.id,
            run.state,
            {name: value.number_value for name, value in {**run.inputs, **run.outputs}.items()},
        ]
        for run in call_rpc(session, "ListEvaluations", request).evaluations
    ]


def assert_sessions_match_and_continue(service, client):
    sessions = {session.name: session for session in client.list_sessions()}
    assert EXPECTED["sessions"] == {
        name: {
            "id": session.id,
            "constraints": list(session.message.spec.constraints),
            "answers": {person: describe_answers(session, person) for person in ("", "Ada")},
            "runs": describe_runs(session),
        }
        for name, session in sessions.items()
    }
    assert sessions["study"].run_simulator(evaluate_quadratics).finished == 4
    for session in sessions.values():
        assert session.get_menu()
    table_session = sessions["cabins"]
    table_session.submit_answer(table_session.next_query(), best=0)
    assert len(table_session.answers()) == 3
    assert_sessions_take_format_2_events(service, sessions)


def assert_sessions_take_format_2_events(service, sessions):
    objectives = TABLE_SPEC["objectives"][:2]
    change = sessions["cabins"].update_spec({"objectives": objectives})
    assert (change.kept_answer_count, change.dropped_answer_count) == (6, 0)
    assert set(sessions["cabins"].get_menu()[0].outcomes) == {"cost", "comfort"}
    [run] = sessions["study"].exclude_runs(["run-1"], "Wrong template.")
    assert run.excluded
    assert sessions["study"].list_history()[-1].description == "Excluded run-1: Wrong template."
    heir_state = Journal(service.store).load_state(sessions["heir"].id)
    assert len(heir_state.inherited_answers) == 5
    fork = service.owner_client.fork_session(sessions["heir"].id)
    assert [len(fork.as_person(person).answers()) for person in ("", "Ada")] == [2, 3]


def test_format_1_backup_restores_and_continues(tmp_path):
    with InProcessService(tmp_path) as service:
        service.owner_client.restore(SAMPLE_DIRECTORY / "backup.zip")
        assert_sessions_match_and_continue(service, service.owner_client)


@pytest.mark.parametrize(
    ("backend", "file_name"), [("sqlite", "steelyard.db"), ("redis", "dump.rdb")]
)
def test_format_1_store_opens_with_its_token_and_continues(tmp_path, backend, file_name):
    compressed_content = (SAMPLE_DIRECTORY / f"{file_name}.gz").read_bytes()
    (tmp_path / file_name).write_bytes(gzip.decompress(compressed_content))
    # With an append-only file, Redis would ignore the dump.
    with InProcessService(tmp_path, backend, redis_options=()) as service:
        assert_sessions_match_and_continue(
            service, service.create_client(EXPECTED["secrets"][backend])
        )


def test_first_write_to_format_1_log_appends_one_format_marker(tmp_path):
    """Readers of format 1 skip unknown events, but check the format of every `created` event."""
    with InProcessService(tmp_path, worker_roles=()) as service:
        client = service.owner_client
        client.restore(SAMPLE_DIRECTORY / "backup.zip")
        session = client.get_session(EXPECTED["sessions"]["study"]["id"])
        old_events = service.store.read_events(session.id, 0)
        with pytest.raises(errors.NotFoundError):
            session.exclude_runs(["run-99"])
        assert service.store.read_events(session.id, 0) == old_events

        session.exclude_runs(["run-1"])
        session.include_runs(["run-1"])

        events = service.store.read_events(session.id, 0)
        assert events[: len(old_events)] == old_events
        marker, *changes = map(Event.FromString, events[len(old_events) :])
        assert marker.created == Created(format=2)
        assert [event.WhichOneof("kind") for event in changes] == ["runs_changed"] * 2


@pytest.mark.parametrize("backend", BACKENDS)
def test_unknown_event_rejects_all_calls_except_listing_and_deletion(tmp_path, backend):
    with InProcessService(tmp_path, backend, worker_roles=()) as service:
        client = service.owner_client
        session, other_session = (client.create_session(SLOW_SIMULATOR_SPEC) for _ in range(2))
        service.store.commit_batch(session.id, 1, WriteBatch([UNKNOWN_EVENT]))
        for operation in (
            session.refresh,
            session.next_query,
            lambda: session.update(budget=9),
            lambda: client.back_up(tmp_path / "backup.zip"),
        ):
            message = f"Event 2 of session {session.id} .* does not know. Upgrade Steelyard"
            with pytest.raises(errors.FailedPreconditionError, match=message):
                operation()
        assert service.store.read_events(session.id, 1) == [UNKNOWN_EVENT]
        assert {listed.id for listed in client.list_sessions()} == {session.id, other_session.id}
        session.delete()
        assert [listed.id for listed in client.list_sessions()] == [other_session.id]
