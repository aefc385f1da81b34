"""Listing, importing, queueing and correcting the runs of a slow simulator."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from steelyard import types
from steelyard.connection import PAGE_SIZE, iterate_pages, logger
from steelyard.decoding import decode_progress
from steelyard.encoding import DesignSources, encode_inputs, encode_run_ids, encode_values
from steelyard.session_api.handle import SessionHandle
from steelyard.specs import parse_message
from steelyard.uploads import TableSource, upload_table
from steelyard.v1 import changes_pb2
from steelyard.v1 import service_pb2 as pb


class RunMethods(SessionHandle):
    """The methods that manage runs. Those that change runs return them in their new state."""

    def evaluations(self) -> types.EvaluationList:
        """Return the runs of a slow simulator, oldest first."""
        request = pb.ListEvaluationsRequest(session_id=self.id, page_size=PAGE_SIZE)
        pages = iterate_pages(self.connection, "ListEvaluations", request)
        return types.EvaluationList(
            self.decoder.decode_evaluation(run) for page in pages for run in page.evaluations
        )

    def import_runs(self, table: TableSource) -> types.Progress:
        """Import a file of `export_runs` with its outputs, or earlier runs; return the progress."""
        table_id = upload_table(self.connection, table, self.numeric_inputs)
        request = pb.ImportEvaluationsRequest(session_id=self.id, table_id=table_id)
        progress = decode_progress(self.connection.call_rpc("ImportEvaluations", request))
        for note in progress.notes:
            logger.warning("%s", note)
        return progress

    def confirm_menu(self, designs: Sequence[types.Design], scenarios: int = 8) -> None:
        """Enqueue runs of `designs` in the same `scenarios` scenarios, on top of the budget."""
        fields = {"designs": [{"inputs": design.inputs} for design in designs]}
        request = parse_message(fields | {"scenario_count": scenarios}, pb.ConfirmMenuRequest())
        self._call_once("ConfirmMenu", request)

    def enqueue_runs(self, inputs: DesignSources) -> types.EvaluationList:
        """Queue a run for each item of `inputs`, ahead of the runs that the service proposes."""
        designs = encode_inputs(inputs, self.decoder.input_names)
        return self._change_runs("EnqueueRuns", changes_pb2.EnqueueRunsRequest(designs=designs))

    def cancel_runs(self, run_ids: Iterable[str] | None = None) -> types.EvaluationList:
        """Withdraw these queued runs, or by default all of them."""
        return self._change_selection("CancelRuns", changes_pb2.CancelRunsRequest(), run_ids)

    def retry_runs(self, run_ids: Iterable[str] | None = None) -> types.EvaluationList:
        """Queue these failed runs again, or by default all of them."""
        return self._change_selection("RetryRuns", changes_pb2.RetryRunsRequest(), run_ids)

    def exclude_runs(self, run_ids: Iterable[str], reason: str = "") -> types.EvaluationList:
        """Leave runs out of the surrogate and the menus. They stay in the log, with `reason`."""
        request = changes_pb2.ExcludeRunsRequest(reason=reason)
        return self._change_selection("ExcludeRuns", request, encode_run_ids(run_ids))

    def include_runs(self, run_ids: Iterable[str]) -> types.EvaluationList:
        """Reverse `exclude_runs`."""
        request = changes_pb2.IncludeRunsRequest()
        return self._change_selection("IncludeRuns", request, encode_run_ids(run_ids))

    def correct_run(
        self,
        run_id: str,
        outputs: Mapping[str, Any] | None = None,
        inputs: Mapping[str, Any] | None = None,
    ) -> types.Evaluation:
        """Replace the given `outputs` and `inputs` of a run, which keeps its other values."""
        request = changes_pb2.CorrectRunRequest(
            run_id=encode_run_ids([run_id])[0],
            outputs=encode_values({} if outputs is None else outputs, "outputs"),
            inputs=encode_values({} if inputs is None else inputs, "inputs"),
        )
        return self._change_runs("CorrectRun", request)[0]

    def _change_selection(
        self, method_name: str, request: Any, run_ids: Iterable[str] | None
    ) -> types.EvaluationList:
        if run_ids is not None:
            request.run_ids.extend(encode_run_ids(run_ids))
            # On the wire no ids means all runs, but a filter that matched nothing must not.
            if not request.run_ids:
                return types.EvaluationList()
        return self._change_runs(method_name, request)

    def _change_runs(self, method_name: str, request: Any) -> types.EvaluationList:
        response = self._call_once(method_name, request)
        return types.EvaluationList(map(self.decoder.decode_evaluation, response.runs))
