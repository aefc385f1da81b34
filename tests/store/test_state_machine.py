"""Model-based test of session operations under any order of calls, retries and restarts.

Two journals on one store represent two API servers. The test commits the worker's events itself.
"""

import math
import tempfile
import uuid
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from steelyard import errors
from steelyard.specs import read_spec
from steelyard.v1 import service_pb2 as pb
from steelyard.v1.evaluation_pb2 import Evaluation
from steelyard.v1.session_pb2 import Design, Table, Verdict
from steelyard_store.backends import open_store
from steelyard_store.evaluations import leases, results
from steelyard_store.event_log.journal import Change, Journal
from steelyard_store.jobs.queues import create_evaluation_job
from steelyard_store.sessions import answers, lifecycle, transfer
from steelyard_store.v1.log_pb2 import Asked, Event, Proposed
from tests.helpers.clock import ManualClock
from tests.helpers.problems import SLOW_SIMULATOR_SPEC

PEOPLE = ["", "Ada"]
LEASE_SECONDS = 60
RUN_BUDGET = SLOW_SIMULATOR_SPEC["simulator"]["budget"]

server_indices = st.sampled_from([0, 1])
people = st.sampled_from(PEOPLE)
verdicts = st.sampled_from([Verdict(best=0), Verdict(best=1), Verdict(skip=True)])


def create_request_id():
    return uuid.uuid4().hex


class SessionStateMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory = tempfile.TemporaryDirectory()
        self.clock = ManualClock()
        self.store = open_store(None, Path(self.directory.name), clock=self.clock)
        self.journals = [Journal(self.store), Journal(self.store)]
        spec = read_spec(SLOW_SIMULATOR_SPEC)
        request = pb.CreateSessionRequest(request_id=create_request_id(), spec=spec)
        self.session_id = lifecycle.create_session(self.journals[0], request).id
        self.person_by_query_id = {}
        self.verdict_by_query_id = {}
        self.applied_requests = []
        self.open_run_ids = set()
        self.leased_run_ids = set()
        self.expiry_count = 0
        # None stands for a failed run.
        self.output_by_run_id = {}

    def teardown(self):
        self.store.close()
        self.directory.cleanup()

    def send_request(self, server_index, operation, request):
        request.session_id, request.request_id = self.session_id, create_request_id()
        reply = operation(self.journals[server_index], request)
        self.applied_requests.append((operation, request, reply))

    def get_expected_answers(self, person):
        return [
            (query_id, verdict)
            for query_id, verdict in self.verdict_by_query_id.items()
            if self.person_by_query_id[query_id] == person
        ]

    @property
    def run_count(self):
        return len(self.open_run_ids) + len(self.output_by_run_id)

    @rule(person=people)
    def add_query(self, person):
        change = Change([Event(asked=Asked(person=person, options=[Design(), Design()]))])
        state = self.journals[0].commit_change(self.session_id, lambda _: change)
        self.person_by_query_id[str(state.revision)] = person

    @precondition(lambda self: self.person_by_query_id)
    @rule(server_index=server_indices, verdict=verdicts, data=st.data())
    def submit_answer(self, server_index, verdict, data):
        query_id = data.draw(st.sampled_from(sorted(self.person_by_query_id)))
        request = pb.SubmitAnswerRequest(query_id=query_id, verdict=verdict)
        if query_id not in self.verdict_by_query_id:
            self.send_request(server_index, answers.submit_answer, request)
            self.verdict_by_query_id[query_id] = verdict
        elif self.verdict_by_query_id[query_id] == verdict:
            self.send_request(server_index, answers.submit_answer, request)
            self.applied_requests.pop()  # It wrote no event, so it has no receipt.
        else:
            with pytest.raises(errors.FailedPreconditionError):
                self.send_request(server_index, answers.submit_answer, request)

    @rule(server_index=server_indices, person=people)
    def undo_answer(self, server_index, person):
        request = pb.UndoAnswerRequest(person=person)
        if expected_answers := self.get_expected_answers(person):
            query_id, _ = expected_answers[-1]
            self.send_request(server_index, answers.undo_answer, request)
            del self.verdict_by_query_id[query_id]
            state = self.journals[1 - server_index].load_state(self.session_id)
            assert state.get_person_state(person).current_query_id == query_id
        else:
            with pytest.raises(errors.FailedPreconditionError):
                self.send_request(server_index, answers.undo_answer, request)

    @precondition(lambda self: self.applied_requests)
    @rule(server_index=server_indices, data=st.data())
    def retry_request(self, server_index, data):
        index = data.draw(st.integers(0, len(self.applied_requests) - 1))
        operation, request, reply = self.applied_requests[index]
        assert operation(self.journals[server_index], request) == reply
        conflicting_request = pb.UndoAnswerRequest(
            session_id=self.session_id, request_id=request.request_id, query_id="0"
        )
        with pytest.raises(errors.InvalidArgumentError):
            answers.undo_answer(self.journals[server_index], conflicting_request)

    @precondition(lambda self: self.run_count < RUN_BUDGET)
    @rule()
    def propose_run(self):
        run = Evaluation(id=f"run-{self.run_count}", state="STATE_OPEN")
        run.inputs["x"].number_value = 0.5
        job = create_evaluation_job(self.session_id, run.id)
        change = Change([Event(proposed=Proposed(evaluations=[run]))], enqueued_jobs=[job])
        self.journals[0].commit_change(self.session_id, lambda _: change)
        self.open_run_ids.add(run.id)

    @rule(server_index=server_indices)
    def lease_all_runs(self, server_index):
        journal = self.journals[server_index]
        state = journal.load_state(self.session_id)
        granted = leases.acquire_leases(journal, state, create_request_id(), 9, LEASE_SECONDS)
        run_ids = {lease.evaluation_id for lease in granted}
        assert run_ids == self.open_run_ids - self.leased_run_ids
        self.leased_run_ids |= run_ids

    @precondition(lambda self: self.expiry_count + 1 < leases.MAX_LEASE_ATTEMPTS)
    @rule()
    def expire_leases(self):
        self.clock.advance(LEASE_SECONDS + 1)
        self.leased_run_ids = set()
        self.expiry_count += 1

    @precondition(lambda self: self.run_count)
    @rule(server_index=server_indices, value=st.sampled_from([1.0, 2.0, math.inf]), data=st.data())
    def report_result(self, server_index, value, data):
        run_id = data.draw(st.sampled_from(sorted({*self.open_run_ids, *self.output_by_run_id})))
        outputs = Table(columns=[{"name": name, "numbers": [value]} for name in "fg"])
        results.report_evaluation(self.journals[server_index], self.session_id, run_id, outputs, {})
        self.open_run_ids.discard(run_id)
        if self.output_by_run_id.get(run_id) is None:  # A success replaces a failure.
            self.output_by_run_id[run_id] = None if math.isinf(value) else value

    @rule(server_index=server_indices)
    def restart_server(self, server_index):
        self.journals[server_index] = Journal(self.store)

    @rule(server_index=server_indices)
    def export_delete_and_import(self, server_index):
        journal = self.journals[server_index]
        content = transfer.export_session(journal, self.session_id)
        request = pb.DeleteSessionRequest(
            session_id=self.session_id, request_id=create_request_id()
        )
        lifecycle.delete_session(journal, request)
        transfer.import_session(journal, [content], create_request_id())
        self.leased_run_ids = set()

    @invariant()
    def check_both_servers_match_model(self):
        failed_count = list(self.output_by_run_id.values()).count(None)
        expected_counts = (len(self.open_run_ids), len(self.output_by_run_id), failed_count)
        for journal in self.journals:
            state = journal.load_state(self.session_id)
            for person in PEOPLE:
                actual_answers = [
                    (answer.query.id, answer.verdict)
                    for answer in state.get_person_state(person).answers
                ]
                assert actual_answers == self.get_expected_answers(person)
            assert self.output_by_run_id == {
                run.id: run.outputs["f"].number_value if run.state == run.STATE_SUCCEEDED else None
                for run in state.evaluations.values()
                if run.state != run.STATE_OPEN
            }
            progress = state.progress
            assert (progress.open, progress.finished, progress.failed) == expected_counts


TestSessionStateMachine = SessionStateMachine.TestCase
TestSessionStateMachine.settings = settings(max_examples=40, stateful_step_count=40, deadline=None)
