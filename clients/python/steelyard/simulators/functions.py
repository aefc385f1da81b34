"""A Python function as the evaluator of leases."""

from collections import defaultdict
from concurrent.futures import Executor
from pathlib import Path

from steelyard.connection import create_duration
from steelyard.decoding import MessageDecoder
from steelyard.errors import InvalidArgumentError
from steelyard.simulators.calls import CallRecord, SimulatorCall
from steelyard.simulators.context import RunContext
from steelyard.simulators.errors import RunFailedError
from steelyard.simulators.executors import CallDispatcher
from steelyard.simulators.results import RunResult, encode_results, replace_surrogates
from steelyard.types import FilePath, SimulatorFunction, Values
from steelyard.v1.evaluation_pb2 import Lease, RunMetadata
from steelyard.v1.service_pb2 import ReportEvaluationRequest


class FunctionEvaluator:
    """Evaluates leases by calling `simulate` once per row or, if `vectorized`, on arrays of rows.

    An exception, an invalid result or a call longer than `timeout` seconds is a failed evaluation.
    With a `session_id`, each lease is a slow run: it reports its metadata, and keeps its output
    directory under `output_root`. Without one, output directories are temporary.
    """

    def __init__(
        self,
        simulate: SimulatorFunction,
        decoder: MessageDecoder,
        vectorized: bool = False,
        timeout: float | None = None,
        executor: Executor | None = None,
        session_id: str | None = None,
        output_root: FilePath | None = None,
    ) -> None:
        if not callable(simulate):
            raise InvalidArgumentError(f"simulate must be callable, got {simulate!r:.80}.")
        self._simulate, self._decoder = simulate, decoder
        self._vectorized, self._timeout = vectorized, timeout
        self._dispatcher = CallDispatcher(executor)
        self._session_id = session_id
        self._output_root = None if output_root is None else Path(output_root).absolute()

    def __call__(self, lease: Lease) -> ReportEvaluationRequest:
        """Return the outputs and failures of a lease. The caller fills in the request's ids."""
        rows = self._decoder.decode_rows(lease.inputs)
        index_groups = self._group_row_indices(rows)
        calls = [
            SimulatorCall(
                self._simulate,
                [rows[index] for index in indices],
                self._create_context(lease),
                self._vectorized,
                self._timeout,
            )
            for indices in index_groups
        ]
        records = self._dispatcher.run_calls(calls)
        result_by_index: dict[int, RunResult] = {}
        for indices, record in zip(index_groups, records, strict=True):
            if isinstance(record, RunFailedError):
                result_by_index |= dict.fromkeys(indices, record)
            else:
                result_by_index |= zip(indices, record.results, strict=True)
        report = encode_results([result_by_index[i] for i in range(len(rows))], lease.outputs)
        if self._session_id is not None and isinstance(records[0], CallRecord):
            report.metadata.CopyFrom(_encode_metadata(records[0]))
            report.notes.extend(replace_surrogates(str(note)) for note in records[0].notes)
        return report

    def cancel_calls(self) -> None:
        """Cancel the calls that wait in the executor's queue."""
        self._dispatcher.cancel_calls()

    def _group_row_indices(self, rows: list[Values]) -> list[list[int]]:
        """Return the rows of each call. A vectorized call's rows have the same active variables."""
        if not self._vectorized:
            return [[index] for index in range(len(rows))]
        indices_by_names = defaultdict(list)
        for index, row in enumerate(rows):
            indices_by_names[tuple(row)].append(index)
        return list(indices_by_names.values())

    def _create_context(self, lease: Lease) -> RunContext:
        return RunContext(
            run_id=lease.evaluation_id,
            attempt=lease.attempt or 1,
            output_names=tuple(lease.outputs),
            session_id=self._session_id or "",
            output_root=self._output_root,
            is_temporary=self._session_id is None,
        )


def _encode_metadata(record: CallRecord) -> RunMetadata:
    metadata = RunMetadata(
        duration=create_duration(record.duration_seconds),
        host=record.host,
        output_directory=replace_surrogates(record.output_directory),
    )
    metadata.start_time.FromDatetime(record.start_time)
    return metadata
