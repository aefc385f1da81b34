"""Users who also change their sessions, and ask for predictions, between answers and runs."""

from itertools import cycle
from typing import Any

from benchmarks.faults.users import CHANGE_ID_PREFIX, Ledger, SimulatedUser
from steelyard import Client
from steelyard.connection import create_duration, create_request_id
from steelyard.specs import read_spec
from steelyard.v1 import changes_pb2, prediction_pb2
from steelyard.v1 import service_pb2 as pb
from tests.helpers.problems import TABLE_SPEC

ANSWERS_PER_CHANGE = 5
# Predictions need a surrogate.
MIN_RUNS_BEFORE_CHANGE = 2
OPTIONS = [{"outcomes": {"cost": 2000, "comfort": comfort, "energy": 600}} for comfort in (7, 3)]


class ChangingUser(SimulatedUser):
    """Makes each kind of change in turn. The ledger identifies a change by its request id."""

    def __init__(self, clients: list[Client], ledger: Ledger, seed: str, index: int) -> None:
        super().__init__(clients, ledger, f"{seed}/{index}")
        table_changes = [self._add_comparison, self._update_spec, self._replace_table, self._fork]
        run_changes = [self._exclude_run, self._enqueue_run, self._retry_run, self._predict]
        # Users start at different changes, so that a short experiment makes them all.
        offset = index % len(table_changes)
        self._table_changes = cycle(table_changes[offset:] + table_changes[:offset])
        offset = 2 * index % len(run_changes)
        self._run_changes = cycle(run_changes[offset:] + run_changes[:offset])

    def answer_query(self) -> None:
        super().answer_query()
        if self._remaining_steps % ANSWERS_PER_CHANGE == 1:
            next(self._table_changes)()

    def run_evaluation(self) -> None:
        super().run_evaluation()
        if len(self._ledger.entries[self._session_id]) >= MIN_RUNS_BEFORE_CHANGE:
            next(self._run_changes)()

    def _add_comparison(self) -> None:
        request = pb.AddComparisonRequest(options=OPTIONS, verdict={"best": 0})
        self._send_change("AddComparison", request)
        prediction = prediction_pb2.PredictChoiceProbabilitiesRequest(options=OPTIONS)
        self._wait_for_response("PredictChoiceProbabilities", prediction)

    def _update_spec(self) -> None:
        spec = read_spec(TABLE_SPEC | {"name": f"cabins {self._rng.random()}"})
        self._send_change("UpdateSpec", changes_pb2.UpdateSpecRequest(spec=spec))
        self._send_write("ListHistory", changes_pb2.ListHistoryRequest())

    def _replace_table(self) -> None:
        request = changes_pb2.ReplaceTableRequest(table_id=self._upload_new_table())
        self._send_change("ReplaceTable", request)

    def _fork(self) -> None:
        request = changes_pb2.ForkSessionRequest(request_id=CHANGE_ID_PREFIX + create_request_id())
        self._session_id = self._send_write("ForkSession", request).session.id
        self._ledger.entries[self._session_id] = []
        self._record_change("ForkSession", request)

    def _exclude_run(self) -> None:
        run_id = self._last_run_id
        self._send_change("ExcludeRuns", changes_pb2.ExcludeRunsRequest(run_ids=[run_id]))
        self._send_change("IncludeRuns", changes_pb2.IncludeRunsRequest(run_ids=[run_id]))
        outputs = {"f": {"number_value": self._rng.random() / 10}}
        self._send_change(
            "CorrectRun", changes_pb2.CorrectRunRequest(run_id=run_id, outputs=outputs)
        )

    def _enqueue_run(self) -> None:
        request = changes_pb2.EnqueueRunsRequest(designs=[self._sample_design()])
        [run] = self._send_change("EnqueueRuns", request).runs
        self._send_change("CancelRuns", changes_pb2.CancelRunsRequest(run_ids=[run.id]))

    def _retry_run(self) -> None:
        [lease] = self._poll_for_result(self._try_lease)
        run_id = lease.evaluation_id
        report = pb.ReportEvaluationRequest(
            evaluation_id=run_id, failures={0: "No license."}, metadata={"attempt": lease.attempt}
        )
        self._send_write("ReportEvaluation", report)
        self._ledger.record_write(self._session_id, "failures", run_id)
        self._send_change("RetryRuns", changes_pb2.RetryRunsRequest(run_ids=[run_id]))

    def _predict(self) -> None:
        request = prediction_pb2.PredictOutcomesRequest(designs=[self._sample_design()])
        self._wait_for_response("PredictOutcomes", request)
        sensitivity = prediction_pb2.ComputeSensitivityIndicesRequest()
        self._wait_for_response("ComputeSensitivityIndices", sensitivity)
        self._send_write("RobustAnalysis", pb.RobustAnalysisRequest(wait=create_duration(0)))
        self._send_write("CancelOperation", pb.CancelOperationRequest())

    def _sample_design(self) -> dict[str, Any]:
        return {"inputs": {"x": {"number_value": self._rng.random()}}}

    def _send_change(self, method_name: str, request: Any) -> Any:
        request.request_id = CHANGE_ID_PREFIX + create_request_id()
        response = self._send_write(method_name, request)
        self._record_change(method_name, request)
        return response

    def _record_change(self, method_name: str, request: Any) -> None:
        self._ledger.record_write(self._session_id, "changes", request.request_id)
        self._ledger.increment_count(method_name)

    def _wait_for_response(self, method_name: str, request: Any) -> None:
        request.wait.CopyFrom(create_duration(2))
        self._poll_for_result(lambda: None if self._send_write(method_name, request).pending else 1)
        self._ledger.increment_count(method_name)
