"""Leasing runs and reporting their results, for a scheduler that owns the loop."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from steelyard import types
from steelyard.connection import create_duration
from steelyard.decoding import decode_progress
from steelyard.encoding import encode_run_ids, encode_run_metadata, require_int32, require_mapping
from steelyard.errors import FailedPreconditionError, InvalidArgumentError
from steelyard.limits import MAX_FAILURE_LENGTH
from steelyard.session_api.handle import SessionHandle
from steelyard.simulators.errors import RunFailedError
from steelyard.simulators.lease_batches import lease_batch
from steelyard.simulators.leases import LeaseClient
from steelyard.simulators.results import RunResult, encode_results, replace_surrogates
from steelyard.v1 import service_pb2 as pb

DEFAULT_LEASE_SECONDS = 24 * 3600


class _HeldLease(NamedTuple):
    """The defaults describe a lease of another process: an empty token matches any holder."""

    token: str = ""
    attempt: int = 0
    model_tag: str = ""


class SchedulingMethods(SessionHandle):
    """The lease API of a slow simulator. Any process may report a run, given its id."""

    def lease_runs(
        self,
        run_count: int = 1,
        *,
        lease_seconds: float = DEFAULT_LEASE_SECONDS,
        model_tag: str = "",
        timeout: float | None = None,
    ) -> list[types.LeasedRun]:
        """Lease `run_count` runs, or fewer once every run of the budget is finished or leased.

        A run that is neither reported nor renewed within `lease_seconds` is leased again. After
        any error, including the `timeout`, this call holds no lease.
        """
        client = LeaseClient(self.connection, self.message, model_tag)
        run_count = require_int32(run_count, "run_count")
        runs = []
        with lease_batch(client, run_count, lease_seconds, timeout) as leases:
            for lease in leases:
                inputs = self.decoder.decode_rows(lease.inputs)[0]
                runs.append(types.LeasedRun(lease.evaluation_id, inputs, lease.attempt))
                self._held_leases[runs[-1].id] = _HeldLease(lease.token, lease.attempt, model_tag)
        return runs

    def renew_run(self, run_id: str, lease_seconds: float = DEFAULT_LEASE_SECONDS) -> bool:
        """Extend a run's lease to `lease_seconds` from now, and return whether it is still held."""
        [run_id] = encode_run_ids([run_id])
        if run_id not in self._held_leases:
            raise FailedPreconditionError(
                f'Run "{run_id}" was not leased through this Session object, or was reported.'
            )
        request = pb.RenewLeaseRequest(
            session_id=self.id,
            evaluation_id=run_id,
            token=self._held_leases[run_id].token,
            duration=create_duration(lease_seconds),
        )
        return bool(self.connection.call_rpc("RenewLease", request).held)

    def report_run(
        self,
        run_id: str,
        outputs: Mapping[str, Any] | None = None,
        *,
        failure: str | None = None,
        transient: bool = False,
        metadata: types.RunMetadata | None = None,
    ) -> types.Progress:
        """Report a run's `outputs` or its `failure`, durably, and return the progress.

        A `transient` failure, such as a lost machine, queues the run again and spends no budget.
        """
        [run_id] = encode_run_ids([run_id])
        if (outputs is not None) == (failure is not None or transient):
            raise InvalidArgumentError(
                "report_run requires either `outputs`, or `failure` with an optional `transient`."
            )
        lease = self._held_leases.get(run_id, _HeldLease())
        reason = str(failure or "") or "The run failed."
        if transient:
            return self._release_run(run_id, lease, reason)
        result: RunResult = RunFailedError(reason)
        if outputs is not None:
            require_mapping(outputs, "outputs")
            result = {str(name): value for name, value in outputs.items()}
        # The service knows which outputs are required, and fails a run that lacks one.
        report = encode_results([result], required_outputs=())
        report.session_id, report.evaluation_id = self.id, run_id
        report.metadata.attempt, report.metadata.model_tag = lease.attempt, lease.model_tag
        report.metadata.MergeFrom(encode_run_metadata(metadata or types.RunMetadata()))
        progress = LeaseClient(self.connection, self.message).report_result(report)
        self._held_leases.pop(run_id, None)
        return decode_progress(progress)

    @cached_property
    def _held_leases(self) -> dict[str, _HeldLease]:
        return {}

    def _release_run(self, run_id: str, lease: _HeldLease, reason: str) -> types.Progress:
        request = pb.ReleaseLeaseRequest(
            session_id=self.id,
            evaluation_id=run_id,
            token=lease.token,
            failure=replace_surrogates(reason[-MAX_FAILURE_LENGTH:]),
        )
        self.connection.call_rpc("ReleaseLease", request)
        return self.progress()
