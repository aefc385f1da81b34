"""Calls to the store's rules on one session. The driver commits a worker's events itself."""

import uuid

import numpy as np

from steelyard.specs import read_spec
from steelyard.v1 import changes_pb2
from steelyard.v1 import service_pb2 as pb
from steelyard.v1.evaluation_pb2 import Evaluation, RunMetadata
from steelyard.v1.session_pb2 import Design, Table
from steelyard_store.changes import forks, spec_updates
from steelyard_store.columns import arrays_to_table, encode_values
from steelyard_store.evaluations import leases, results
from steelyard_store.event_log.journal import Change
from steelyard_store.jobs.blobs import TABLE_BLOB_NAME
from steelyard_store.jobs.queues import create_evaluation_job
from steelyard_store.sessions import answers, uploads
from steelyard_store.specs.bound_table import BoundTable
from steelyard_store.v1.log_pb2 import Asked, Event, Proposed

LEASE_SECONDS = 30


def build_table(**columns):
    return arrays_to_table({name: np.array(cells) for name, cells in columns.items()})


def build_design(inputs=None, outcomes=None, details=None):
    inputs, details = (encode_values((cells or {}).items()) for cells in (inputs, details))
    return Design(inputs=inputs, outcomes=outcomes, details=details)


def minimize(*names, **formulas):
    """Return the objectives of a spec: columns or outputs, then formulas."""
    formulas = dict.fromkeys(names, "") | formulas
    return [{"name": name, "goal": "minimize", "formula": text} for name, text in formulas.items()]


class SessionDriver:
    def __init__(self, journal, session_id):
        self.journal, self.id = journal, session_id

    @property
    def state(self):
        return self.journal.load_state(self.id)

    def send_request(self, operation, request):
        """Send the request twice, check that it applies once, and return the reply."""
        request.session_id, request.request_id = self.id, uuid.uuid4().hex
        reply = operation(self.journal, request)
        revision = self.state.revision
        assert operation(self.journal, request) == reply
        assert self.state.revision == revision
        return reply

    def commit_event(self, event, jobs=()):
        return self.journal.commit_change(self.id, lambda _: Change([event], enqueued_jobs=jobs))

    def open_query(self, options, person=""):
        return str(self.commit_event(Event(asked=Asked(options=options, person=person))).revision)

    def submit_answer(self, query_id, **verdict):
        request = pb.SubmitAnswerRequest(query_id=query_id, verdict=verdict or {"best": 0})
        return self.send_request(answers.submit_answer, request)

    def compare_designs(self, options, person=""):
        return self.submit_answer(self.open_query(options, person))

    def compare_rows(self, *design_indices):
        """Answer a query about designs of the table, with their mean outcomes."""
        table = BoundTable(
            self.state.spec, self.journal.read_message(self.id, TABLE_BLOB_NAME, Table)
        )
        outcomes, _ = table.compiled_spec.compute_outcomes(table.values)
        options = [table.build_design(index) for index in design_indices]
        for option, index in zip(options, design_indices, strict=True):
            means = table.scenario_weights @ outcomes[index]
            option.outcomes.update(zip(table.compiled_spec.objective_names, means, strict=True))
        return self.compare_designs(options)

    def add_comparison(self, *outcomes, person="", best=0):
        options = [Design(outcomes=values) for values in outcomes]
        request = pb.AddComparisonRequest(options=options, person=person, verdict={"best": best})
        return self.send_request(answers.add_comparison, request)

    def undo_answer(self, **fields):
        return self.send_request(answers.undo_answer, pb.UndoAnswerRequest(**fields))

    def get_answer_outcomes(self, name):
        """Return the objective `name` of each option of each answer."""
        return [
            [option.outcomes[name] for option in answer.query.options]
            for answer in self.state.answers
        ]

    def update_spec(self, spec, table=None):
        request = changes_pb2.UpdateSpecRequest(spec=read_spec(spec), table_id=self._upload(table))
        return self.send_request(spec_updates.update_spec, request)

    def replace_table(self, table):
        request = changes_pb2.ReplaceTableRequest(table_id=self._upload(table))
        return self.send_request(spec_updates.replace_table, request)

    def fork_session(self, spec=None, table=None):
        spec = spec and read_spec(spec)
        request = changes_pb2.ForkSessionRequest(spec=spec, table_id=self._upload(table))
        reply = self.send_request(forks.fork_session, request)
        return SessionDriver(self.journal, reply.session.id)

    def propose_run(self, inputs):
        run_id = f"run-{len(self.state.proposal_revisions) + 1}"
        run = Evaluation(id=run_id, state="STATE_OPEN", inputs=encode_values(inputs.items()))
        job = create_evaluation_job(self.id, run_id)
        self.commit_event(Event(proposed=Proposed(evaluations=[run])), [job])
        return run_id

    def lease_runs(self, max_count=1):
        token = uuid.uuid4().hex
        return leases.acquire_leases(self.journal, self.state, token, max_count, LEASE_SECONDS)

    def report_run(self, run_id, outputs, **metadata):
        """Report `outputs`, or a failure if it is a text."""
        failures = {0: outputs} if isinstance(outputs, str) else {}
        table = Table() if failures else build_table(**{name: [x] for name, x in outputs.items()})
        results.report_evaluation(
            self.journal, self.id, run_id, table, failures, RunMetadata(**metadata)
        )

    def add_run(self, inputs, outputs, **metadata):
        run_id = self.propose_run(inputs)
        self.report_run(run_id, outputs, **metadata)
        return run_id

    def get_usable_run_ids(self):
        return [run.id for run in self.state.usable_runs]

    def _upload(self, table):
        return "" if table is None else uploads.store_upload(self.journal, [table])
