"""Simulated people and simulators, which record every write that the service acknowledges."""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from steelyard import Client, errors
from steelyard.connection import create_duration, create_request_id
from steelyard.specs import read_spec
from steelyard.uploads import upload_table
from steelyard.v1 import service_pb2 as pb
from steelyard.v1.session_pb2 import Query
from tests.helpers.problems import TABLE_SPEC, make_design_table

STALL_TIMEOUT_SECONDS = 180
RETRY_DELAY_SECONDS = 0.3
ANSWERS_PER_SESSION = 20
RUNS_PER_STUDY = 10
UNDO_PROBABILITY = 0.05
REPEAT_PROBABILITY = 0.1
STUDY_SPEC = {
    "variables": [{"name": "x", "low": 0, "high": 1}],
    "objectives": [{"name": "f", "goal": "minimize"}],
    "simulator": {"speed": "slow", "budget": 2 * RUNS_PER_STUDY},
}
RETRYABLE_ERRORS = (errors.UnavailableError, errors.ResourceExhaustedError, errors.JobFailedError)

CHANGE_ID_PREFIX = "change-"

# The type of a write, such as "answers" or "runs", followed by its identifying values.
LogEntry = tuple[object, ...]


@dataclass
class Ledger:
    """The acknowledged writes of each session in order, and counts of operations and errors."""

    entries: dict[str, list[LogEntry]] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    longest_wait_seconds: float = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def increment_count(self, name: str) -> None:
        with self._lock:
            self.counts[name] += 1

    def record_write(self, session_id: str, write_type: str, *values: object) -> None:
        self.entries[session_id].append((write_type, *values))
        self.increment_count(write_type)

    def record_wait(self, seconds: float) -> None:
        with self._lock:
            self.longest_wait_seconds = max(self.longest_wait_seconds, seconds)


class SimulatedUser:
    """Sends each attempt to a random API server, and repeats some calls that have succeeded."""

    def __init__(self, clients: list[Client], ledger: Ledger, seed: str) -> None:
        self._clients = clients
        self._ledger = ledger
        self._rng = random.Random(seed)
        self._session_id = self._last_run_id = ""
        self._remaining_steps = 0

    def answer_query(self) -> None:
        query = self.wait_for_query()
        scores = [option.outcomes["comfort"] + self._sample_noise() for option in query.options]
        best = scores.index(max(scores))
        request = pb.SubmitAnswerRequest(
            request_id=create_request_id(), query_id=query.id, verdict={"best": best}
        )
        self._send_write("SubmitAnswer", request)
        self._ledger.record_write(self._session_id, "answers", query.id, best)
        if self._rng.random() < UNDO_PROBABILITY:
            # Without a query_id, applying this twice would retract a second answer.
            self._send_write("UndoAnswer", pb.UndoAnswerRequest(request_id=create_request_id()))
            self._ledger.record_write(self._session_id, "undos", query.id)

    def run_evaluation(self) -> None:
        if self._remaining_steps == 0:
            self._create_session(STUDY_SPEC, "", RUNS_PER_STUDY)
        self._remaining_steps -= 1
        [lease] = self._poll_for_result(self._try_lease)
        value = (lease.inputs.columns[0].numbers[0] - 0.3) ** 2 + self._sample_noise() / 1000
        request = pb.ReportEvaluationRequest(
            evaluation_id=lease.evaluation_id,
            outputs={"columns": [{"name": "f", "numbers": [value]}]},
        )
        self._send_write("ReportEvaluation", request)
        self._ledger.record_write(self._session_id, "runs", lease.evaluation_id, value)
        self._last_run_id = lease.evaluation_id

    def wait_for_query(self) -> Query:
        """Return the next query, from a new session if the current one is finished."""
        while True:
            if self._remaining_steps == 0:
                self._create_session(TABLE_SPEC, self._upload_new_table(), ANSWERS_PER_SESSION)
            response = self._poll_for_result(self._try_next_query)
            if not response.finished:
                self._remaining_steps -= 1
                return response.query
            self._remaining_steps = 0

    def _try_next_query(self) -> pb.NextQueryResponse | None:
        request = pb.NextQueryRequest(session_id=self._session_id, wait=create_duration(2))
        response = self._call_rpc("NextQuery", request)
        return None if response.pending else response

    def _try_lease(self) -> Any:
        request = pb.LeaseEvaluationsRequest(
            request_id=create_request_id(), duration=create_duration(5), wait=create_duration(2)
        )
        return self._send_write("LeaseEvaluations", request).leases or None

    def _upload_new_table(self) -> str:
        table = make_design_table(10, self._rng.randrange(2**32))
        return str(self._call_with_retry(lambda client: upload_table(client.connection, table, [])))

    def _create_session(self, spec: dict[str, Any], table_id: str, step_count: int) -> None:
        request = pb.CreateSessionRequest(
            spec=read_spec(spec), table_id=table_id, request_id=create_request_id()
        )
        self._session_id = self._call_rpc("CreateSession", request).id
        self._remaining_steps = step_count
        self._ledger.entries[self._session_id] = []

    def _send_write(self, method_name: str, request: Any) -> Any:
        """Send a request to the current session, sometimes twice, as after a lost response."""
        request.session_id = self._session_id
        response = self._call_rpc(method_name, request)
        if self._rng.random() < REPEAT_PROBABILITY:
            self._ledger.increment_count("repeated calls")
            response = self._call_rpc(method_name, request)
        return response

    def _call_rpc(self, method_name: str, request: Any) -> Any:
        return self._call_with_retry(
            lambda client: client.connection.call_rpc(method_name, request)
        )

    def _call_with_retry(self, make_call: Callable[[Client], Any]) -> Any:
        def try_call() -> Any:
            try:
                # Not `self._rng`: the number of retries must not change the seeded workload.
                return make_call(random.choice(self._clients))
            except RETRYABLE_ERRORS as error:
                self._ledger.increment_count(error.reason)
                time.sleep(RETRY_DELAY_SECONDS)
                return None

        return self._poll_for_result(try_call)

    def _poll_for_result(self, get_result: Callable[[], Any]) -> Any:
        """Return the first result that is not None, and record how long it took."""
        start_time = time.monotonic()
        while (result := get_result()) is None:
            if time.monotonic() - start_time > STALL_TIMEOUT_SECONDS:
                raise TimeoutError(
                    f"Session {self._session_id} made no progress for {STALL_TIMEOUT_SECONDS} s."
                )
        self._ledger.record_wait(time.monotonic() - start_time)
        return result

    def _sample_noise(self) -> float:
        return self._rng.gauss(0, 2)
