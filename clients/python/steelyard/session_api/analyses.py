"""Questions about designs: the archive, predictions, sensitivity and robustness."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, overload

from steelyard import types
from steelyard.connection import create_duration, poll_pages, poll_until_ready
from steelyard.encoding import DesignSource, DesignSources, encode_inputs, is_single_design
from steelyard.errors import Error
from steelyard.operation_progress import observe_operation
from steelyard.session_api.handle import SessionHandle
from steelyard.specs import parse_message
from steelyard.v1 import analysis_pb2, prediction_pb2
from steelyard.v1 import service_pb2 as pb

MAX_PREDICTIONS_PER_CALL = 1_000


class AnalysisMethods(SessionHandle):
    """The methods that query the session's designs and models, and change nothing."""

    def list_designs(self, timeout: float | None = None) -> types.DesignList:
        """Return every evaluated design that has not failed, the non-dominated ones first."""
        request = pb.ListDesignsRequest(session_id=self.id)
        pages = list(poll_pages(self.connection, "ListDesigns", request, timeout))
        # Another client may have changed the spec, which tells outcomes from inputs.
        return self.refresh().decoder.decode_design_list(pages)

    @overload
    def predict_outcomes(
        self, inputs: DesignSource, timeout: float | None = None
    ) -> types.Design: ...

    @overload
    def predict_outcomes(
        self, inputs: DesignSources, timeout: float | None = None
    ) -> types.PredictionList: ...

    def predict_outcomes(
        self, inputs: Any, timeout: float | None = None
    ) -> types.Design | types.PredictionList:
        """Return the design with these `inputs`, with 90% intervals where it is predicted.

        `inputs` has every active variable, and any uncertainties to hold fixed. A list or a
        DataFrame gives a list, and `timeout` applies to each 1,000 of its designs.
        """
        is_single = is_single_design(inputs)
        rows = [inputs] if is_single else inputs
        designs = encode_inputs(rows, self.decoder.input_names)
        predictions = types.PredictionList()
        for start in range(0, len(designs), MAX_PREDICTIONS_PER_CALL):
            request = prediction_pb2.PredictOutcomesRequest(
                session_id=self.id, designs=designs[start : start + MAX_PREDICTIONS_PER_CALL]
            )
            response = poll_until_ready(self.connection, "PredictOutcomes", request, timeout)
            predictions.extend(map(self.decoder.decode_design, response.designs))
        return predictions[0] if is_single else predictions

    def compute_sensitivity_indices(self, timeout: float | None = None) -> types.SensitivityIndices:
        """Return the total Sobol index of each variable and uncertainty, for each objective."""
        request = prediction_pb2.ComputeSensitivityIndicesRequest(session_id=self.id)
        response = poll_until_ready(self.connection, "ComputeSensitivityIndices", request, timeout)
        return self.decoder.decode_sensitivity_indices(response.indices)

    def robust_analysis(
        self,
        /,
        *,
        conditions: Sequence[types.Values] = (),
        timeout: float | None = None,
        progress: bool | Callable[[float], object] | None = None,
        **options: Any,
    ) -> types.Analysis:
        """Return the designs ranked by robustness, and the Pareto front at each of `conditions`.

        `options` are `order_by`, `objective`, `top_percent`, `risk_level`, `origin`,
        `design_count` and `scenario_count`. `progress` is a function that receives the completed
        fraction, or whether to show a progress bar: by default, only on a terminal.

        A KeyboardInterrupt cancels the analysis. After a `timeout` it continues, and the same call
        collects its result.
        """
        options["conditions"] = [{"values": values} for values in conditions]
        options["person"] = self.person
        start_request = pb.RobustAnalysisRequest(
            session_id=self.id,
            options=parse_message(options, analysis_pb2.AnalysisOptions()),
            wait=create_duration(0),
        )
        operation = self.connection.call_rpc("RobustAnalysis", start_request)
        request = pb.GetOperationRequest(session_id=self.id, operation_id=operation.id)
        try:
            with observe_operation(progress) as on_pending:
                pages = list(
                    poll_pages(self.connection, "GetOperation", request, timeout, on_pending)
                )
        except KeyboardInterrupt:
            with suppress(Error):
                self._cancel_operation(operation.id, max_retry_seconds=0)
            raise
        return self.decoder.decode_analysis([page.analysis for page in pages])

    def cancel_operation(self, operation_id: str = "") -> None:
        """Stop the analysis with this id, or by default every analysis of the session."""
        self._cancel_operation(operation_id, max_retry_seconds=math.inf)

    def _cancel_operation(self, operation_id: str, max_retry_seconds: float) -> None:
        request = pb.CancelOperationRequest(session_id=self.id, operation_id=operation_id)
        self.connection.call_rpc("CancelOperation", request, max_retry_seconds)
