"""The RPCs by which a simulator acquires, renews, releases and completes leases."""

import math
from contextlib import suppress

from steelyard.connection import (
    LONG_POLL_SECONDS,
    PAGE_SIZE,
    Connection,
    create_duration,
    create_request_id,
    iterate_pages,
)
from steelyard.errors import Error
from steelyard.session_kind import SessionKind
from steelyard.v1 import service_pb2 as pb
from steelyard.v1.evaluation_pb2 import Evaluation, Lease
from steelyard.v1.session_pb2 import Progress, Session


class LeaseClient:
    """The lease API of one session, for a simulator whose model has the tag `model_tag`."""

    def __init__(self, connection: Connection, session: Session, model_tag: str = "") -> None:
        self._connection, self.model_tag = connection, model_tag
        self.session_id, self.session_kind = session.id, SessionKind.from_session(session)

    def fetch_progress(self) -> Progress:
        """Return the session's current evaluation counts."""
        request = pb.GetSessionRequest(session_id=self.session_id)
        session: Session = self._connection.call_rpc("GetSession", request)
        return session.progress

    def find_successful_run(self) -> Evaluation | None:
        """Return the latest slow run that a simulator completed and nobody excluded, if any."""
        request = pb.ListEvaluationsRequest(session_id=self.session_id, page_size=PAGE_SIZE)
        latest_run = None
        for page in iterate_pages(self._connection, "ListEvaluations", request):
            for run in page.evaluations:
                if run.state == Evaluation.STATE_SUCCEEDED and not (run.imported or run.excluded):
                    latest_run = run
        return latest_run

    def acquire_leases(
        self,
        duration_seconds: float,
        count: int = 1,
        request_id: str | None = None,
        max_retry_seconds: float = math.inf,
    ) -> pb.LeaseEvaluationsResponse:
        """Long-poll once for up to `count` leases. A repeated `request_id` gets the same ones."""
        request = pb.LeaseEvaluationsRequest(
            session_id=self.session_id,
            request_id=request_id or create_request_id(),
            count=count,
            duration=create_duration(duration_seconds),
            wait=create_duration(LONG_POLL_SECONDS),
            model_tag=self.model_tag,
        )
        response: pb.LeaseEvaluationsResponse = self._connection.call_rpc(
            "LeaseEvaluations", request, max_retry_seconds
        )
        return response

    def renew_lease(self, lease: Lease, duration_seconds: float) -> None:
        """Extend a lease. Errors are ignored: the service accepts a result after expiry too."""
        request = pb.RenewLeaseRequest(
            session_id=self.session_id,
            evaluation_id=lease.evaluation_id,
            token=lease.token,
            duration=create_duration(duration_seconds),
        )
        with suppress(Error):
            self._connection.call_rpc("RenewLease", request, max_retry_seconds=0)

    def release_lease(self, lease: Lease, failure: str = "") -> None:
        """Return an evaluation to the queue, noting a transient `failure` on it.

        Errors are ignored: the lease expires anyway.
        """
        request = pb.ReleaseLeaseRequest(
            session_id=self.session_id,
            evaluation_id=lease.evaluation_id,
            token=lease.token,
            failure=failure,
        )
        with suppress(Error):
            self._connection.call_rpc("ReleaseLease", request, max_retry_seconds=0)

    def requeue_evaluation(self, lease: Lease) -> None:
        """Return an evaluation to the queue even if it was reported as failed, and refund it."""
        request = pb.ReleaseLeaseRequest(
            session_id=self.session_id,
            evaluation_id=lease.evaluation_id,
            token=lease.token,
            requeue=True,
        )
        self._connection.call_rpc("ReleaseLease", request)

    def report_result(
        self, report: pb.ReportEvaluationRequest, max_retry_seconds: float = math.inf
    ) -> Progress:
        """Report a result, and return the progress. A duplicate report has no effect."""
        progress: Progress = self._connection.call_rpc(
            "ReportEvaluation", report, max_retry_seconds
        )
        return progress
