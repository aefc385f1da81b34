"""The archive: the evaluated designs that queries and menus select from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from steelyard.v1.session_pb2 import Design, Interval
from steelyard_engine.advice import ScenarioOutcomes
from steelyard_engine.designs import Designs
from steelyard_engine.preference import Candidates, UtilityPosterior, gather
from steelyard_worker.conversion.spec import SpecEncoder
from steelyard_worker.conversion.summaries import build_design_message, build_intervals


@dataclass(frozen=True)
class Archive:
    """Design summaries on the CPU, in the layout of `conversion.summaries`.

    Utility posteriors are computed on `device`. `build_annotations` maps design indices to the
    message fields that only the source has, such as row numbers. `scenario_outcomes` is set if
    the outcomes are uncertain and are available in each scenario without a simulator.
    `predicted_objectives` are those whose outcomes come from a surrogate.
    `sample_unexplored_outcomes` is set if further runs can find new designs. It returns outcomes
    (D, R, m) on the Pareto front of those designs in each of D posterior draws, or NaN for a draw
    in which none is feasible.
    """

    encoder: SpecEncoder
    device: torch.device
    designs: Designs
    baseline: Design | None = None
    scenario_outcomes: ScenarioOutcomes | None = None
    build_annotations: Callable[[Sequence[int]], Sequence[Design]] | None = None
    predicted_objectives: Sequence[str] = ()
    sample_unexplored_outcomes: Callable[[], Tensor] | None = None

    @property
    def element_count(self) -> int:
        """The estimated size, for the cache."""
        return 2 * self.designs.outcomes.numel()

    @property
    def feasible_indices(self) -> Tensor:
        """The indices (k,) of the feasible designs, on `device`."""
        return self.designs.feasible.nonzero()[:, 0].to(self.device)

    @property
    def missing_reason(self) -> str | None:
        """Why no design is feasible, if the spec has no constraint that could be the cause."""
        if self.encoder.spec.constraints or self.designs.feasible.any():
            return None
        percent = 100 * self.encoder.compiled_spec.constraint_probability
        return (
            f"No design works in {percent:g}% of the conditions: in the rest, the simulator fails "
            "or a formula is undefined. Narrow the uncertainties, or lower constraint_probability."
        )

    @cached_property
    def candidates(self) -> Candidates | None:
        """The distinct, feasible, non-dominated designs, or None if no design is feasible."""
        return self._gather_candidates() if self.designs.feasible.any() else None

    def build_design_messages(self, indices: Sequence[int]) -> list[Design]:
        """Return the messages of the designs at `indices`."""
        messages = [build_design_message(self.encoder, self.designs, index) for index in indices]
        if self.build_annotations:
            for message, annotation in zip(messages, self.build_annotations(indices), strict=True):
                message.MergeFrom(annotation)
        return messages

    def compute_outcome_ranges(
        self, posterior: UtilityPosterior, shown_indices: Sequence[int]
    ) -> dict[str, Interval]:
        """Return the range of each objective over the candidates and the shown designs."""
        names = self.encoder.compiled_spec.objective_names
        candidate_indices = posterior.candidates.rows.cpu()
        indices = torch.cat([candidate_indices, candidate_indices.new_tensor(shown_indices)])
        return build_intervals(names, *self.designs.outcomes[indices, : len(names)].aminmax(dim=0))

    def _gather_candidates(self) -> Candidates:
        problem, config = self.encoder.problem, self.encoder.preference_config
        features = problem.features(self.designs[self.designs.feasible]).to(self.device)
        candidates = gather(features, problem.feature_objectives, problem.seed, config)
        return replace(candidates, rows=self.feasible_indices[candidates.rows])
