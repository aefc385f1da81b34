"""The archive of a search, and the estimator that evaluates designs for it."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from steelyard_engine import search
from steelyard_engine.advice import ScenarioOutcomes
from steelyard_engine.designs import Designs
from steelyard_engine.preference import Candidates
from steelyard_store.event_log.state import SessionState
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_store.v1.log_pb2 import Explored
from steelyard_worker.conversion import summaries
from steelyard_worker.conversion.spec import SpecEncoder
from steelyard_worker.sources.archive import Archive

# A summary uses fewer scenarios if each one costs a simulator evaluation.
SIMULATOR_SCENARIO_COUNT = 16


@dataclass(frozen=True)
class SearchArchive(Archive):
    """The designs of the initial search, followed by those that incremental searches added.

    Only the first `initial_count` designs define the normalization of the outcomes.
    """

    initial_count: int = 0

    @classmethod
    def from_state(cls, state: SessionState) -> Self:
        """Return the archive of the designs that earlier searches logged."""
        encoder = SpecEncoder(CompiledSpec.from_spec(state.spec))
        initial_search = state.explored or Explored()
        initial_designs = summaries.table_to_summaries(encoder, initial_search.designs)
        designs = initial_designs
        for table in state.added_designs.values():
            designs += summaries.table_to_summaries(encoder, table)

        scenario_outcomes = None
        if state.spec.uncertainties and not encoder.output_encoder.names:
            scenarios, weights = encoder.get_scenarios(get_scenario_count(encoder))
            scenario_outcomes = ScenarioOutcomes(
                lambda rows: encoder.compute_grid_outcomes(designs.inputs[rows], scenarios)[0],
                weights,
            )
        return cls(
            encoder,
            torch.device("cpu"),
            designs,
            initial_search.baseline if initial_search.HasField("baseline") else None,
            scenario_outcomes,
            initial_count=len(initial_designs),
        )

    @property
    def is_noisy(self) -> bool:
        """Whether the initial search found that replicates of the simulator differ."""
        return summaries.has_noise(self.encoder, self.designs)

    @property
    def search_config(self) -> search.SearchConfig:
        """The engine's configuration for the spec."""
        a_posteriori = self.encoder.spec.preferences.mode == "a_posteriori"
        return search.SearchConfig(self.encoder.preference_config, a_posteriori)

    def split_designs(self) -> tuple[Designs, Designs]:
        """Return the initial designs and the added designs."""
        return self.designs[: self.initial_count], self.designs[self.initial_count :]

    def _gather_candidates(self) -> Candidates:
        problem = self.encoder.problem
        return search.gather_candidates(problem, *self.split_designs(), config=self.search_config)


def get_scenario_count(encoder: SpecEncoder) -> int:
    """Return the number of scenarios that a summary of a search covers, at most."""
    if encoder.output_encoder.names:
        return SIMULATOR_SCENARIO_COUNT
    return summaries.SUMMARY_SCENARIO_COUNT


def create_estimator(
    encoder: SpecEncoder, budget: float, weighted_scenarios: tuple[Tensor, Tensor] | None = None
) -> search.DesignEstimator:
    """Return an estimator that may request `budget` evaluations, which can be infinite."""
    scenarios, weights = weighted_scenarios or encoder.get_scenarios(get_scenario_count(encoder))

    def build_summaries(inputs: Tensor, outputs: Tensor, intervals: Tensor | None) -> Designs:
        return summarize_outputs(encoder, inputs, outputs, (scenarios, weights), intervals)

    output_count = len(encoder.output_encoder.names)
    row_budget = None if math.isinf(budget) else int(budget)
    return search.DesignEstimator(
        encoder.problem, scenarios, weights, output_count, build_summaries, row_budget
    )


def summarize_outputs(
    encoder: SpecEncoder,
    inputs: Tensor,
    outputs: Tensor,
    weighted_scenarios: tuple[Tensor, Tensor],
    intervals: Tensor | None = None,
) -> Designs:
    """Return the summaries of `inputs` (N, d), given their simulator `outputs` (N, S, p)."""
    scenarios, weights = weighted_scenarios
    results = encoder.compute_grid_outcomes(inputs, scenarios, outputs)
    designs = summaries.summarize_scenarios(encoder, inputs, results, outputs, weights)
    if not encoder.output_encoder.names:
        return designs
    return summaries.append_interval_columns(encoder, designs, intervals)
