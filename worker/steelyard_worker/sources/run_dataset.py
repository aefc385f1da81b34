"""The finished runs of a slow simulator as tensors, with the surrogate fitted to them."""

from collections.abc import Sequence
from itertools import compress

import torch
from torch import Tensor

from steelyard.v1.evaluation_pb2 import Evaluation
from steelyard.v1.spec_pb2 import Simulator, Spec
from steelyard_engine import acquisition
from steelyard_engine.numerics.duplicates import group_duplicate_rows
from steelyard_engine.surrogate import Runs, Surrogate, can_fit_surrogate, fit_surrogate
from steelyard_store.event_log.state import SessionState
from steelyard_store.specs.registry import validate_registry_names
from steelyard_worker.conversion.registry import build_registry_record
from steelyard_worker.conversion.spec import SpecEncoder
from steelyard_worker.metrics import measure_phase

UTILITY_ACQUISITION = "utility"
# From this many objectives on, the Pareto front is too large to be the default target of runs.
MIN_OBJECTIVES_FOR_UTILITY = 5


class RunDataset:
    """`runs` holds the `evaluations` row by row, except those that the spec cannot represent.

    A missing output is NaN, and so are all the outputs of a failed or open run.
    `previous_surrogate` was fitted to an earlier dataset of the same spec, and speeds up the fit.
    """

    def __init__(
        self,
        encoder: SpecEncoder,
        evaluations: Sequence[Evaluation],
        device: torch.device,
        previous_surrogate: Surrogate | None = None,
    ) -> None:
        rows = [run.inputs for run in evaluations]
        inputs = encoder.encode_designs(rows)
        conditions = encoder.condition_encoder.encode_rows(rows)
        has_result = [
            run.state in (run.STATE_SUCCEEDED, run.STATE_INCOMPLETE) for run in evaluations
        ]
        outputs = encoder.output_encoder.encode_rows([run.outputs for run in evaluations])
        lacks_result = ~torch.tensor(has_result, dtype=torch.bool)
        outputs[lacks_result] = torch.nan
        # A result with none of the spec's outputs has no information, and is not a failure.
        is_usable = (
            (lacks_result | outputs.isfinite().any(-1))
            & encoder.variable_encoder.is_decodable(inputs)
            & encoder.condition_encoder.is_decodable(conditions)
        )
        self.encoder = encoder
        self.evaluations = list(compress(evaluations, is_usable.tolist()))
        self.runs = Runs(*(part[is_usable].to(device) for part in (inputs, conditions, outputs)))
        self.latest_surrogate = previous_surrogate
        self._is_fitted = False

    @property
    def element_count(self) -> int:
        """The estimated size, for the cache: two n × n matrices for each output."""
        return 2 * len(self.runs) ** 2 * self.runs.outputs.shape[1]

    @property
    def success_count(self) -> int:
        """The number of runs that have every output."""
        return int(self.runs.succeeded.sum())

    @property
    def surrogate(self) -> Surrogate | None:
        """The model named by `simulator.surrogate`, or None if an output has too few values."""
        if not can_fit_surrogate(self.runs):
            return None
        if not self._is_fitted:
            problem, name = self.encoder.problem, self.encoder.spec.simulator.surrogate
            spec = Spec(simulator=Simulator(surrogate=name))
            validate_registry_names(spec, build_registry_record())
            with measure_phase("fit", self.runs.inputs.device):
                surrogate = fit_surrogate(problem, self.runs, name or None, self.latest_surrogate)
            self.latest_surrogate, self._is_fitted = surrogate, True
        return self.latest_surrogate

    @property
    def noisy_output_names(self) -> list[str]:
        """The outputs in which the surrogate has detected noise."""
        if self.surrogate is None:
            return []
        is_noisy = self.surrogate.noisy_outputs.tolist()
        return list(compress(self.encoder.output_encoder.names, is_noisy))

    def get_scenarios(self, count: int) -> tuple[Tensor, Tensor]:
        """Return `SpecEncoder.get_scenarios` on the device of the runs."""
        scenarios, weights = self.encoder.get_scenarios(count)
        return scenarios.to(self.runs.inputs), weights.to(self.runs.inputs)

    def find_successful_runs(self, design_inputs: Tensor) -> list[Evaluation]:
        """Return the successful runs of the design `design_inputs` (d,), in any scenario."""
        matches = match_rows(self.runs.inputs, design_inputs) & self.runs.succeeded
        return list(compress(self.evaluations, matches.tolist()))

    def select_acquisition(self, state: SessionState) -> str:
        """Return `simulator.acquisition`, or the name of the default acquisition function."""
        spec = state.spec
        if spec.simulator.acquisition:
            return spec.simulator.acquisition
        if not self.encoder.compiled_spec.has_utility_over_decisions:
            has_preferences = (
                state.person_states
                or state.inherited_answers
                or spec.objectives[0].HasField("weight")
                or spec.preferences.exchange_rates
                or spec.preferences.importance_order
            )
            if has_preferences or len(spec.objectives) >= MIN_OBJECTIVES_FOR_UTILITY:
                return UTILITY_ACQUISITION
        return acquisition.get_default_acquisition(self.encoder.problem)


def match_rows(rows: Tensor, target_row: Tensor) -> Tensor:
    """Return the mask (n,) of the `rows` (n, d) that are duplicates of `target_row` (d,)."""
    _, group_indices = group_duplicate_rows(torch.cat([target_row[None].to(rows), rows]))
    return group_indices[1:] == group_indices[0]
