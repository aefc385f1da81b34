"""The design source of a session with formulas or a fast simulator."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import TypeVar

from torch import Tensor

from steelyard.v1.analysis_pb2 import AnalysisOptions
from steelyard.v1.session_pb2 import Design
from steelyard_engine import search
from steelyard_engine.designs import Designs
from steelyard_engine.search.simulation import Simulation
from steelyard_store.evaluations.leases import can_evaluate_designs
from steelyard_store.event_log.state import SessionState
from steelyard_store.v1.log_pb2 import Explored
from steelyard_worker.conversion import summaries
from steelyard_worker.conversion.preferences import encode_answers
from steelyard_worker.sources import search_analyses
from steelyard_worker.sources.analysis_grid import AnalysisGrid
from steelyard_worker.sources.base import DesignSource, PairSelection
from steelyard_worker.sources.batches import request_batches, run_computation
from steelyard_worker.sources.search_archive import (
    SearchArchive,
    create_estimator,
    summarize_outputs,
)

T = TypeVar("T")


class SearchSource(DesignSource[SearchArchive]):
    """The designs come from an initial search, and from an incremental search before each query.

    Searches run on the CPU, where their small batches are evaluated. With a simulator, analyses and
    predictions evaluate new designs too, which spends its budget.
    """

    def build_archive(self) -> SearchArchive:
        """Read the designs that earlier searches logged."""
        return SearchArchive.from_state(self.context.state)

    def build_analysis_grid(self, options: AnalysisOptions) -> AnalysisGrid:
        """Evaluate new designs, unless an earlier analysis has evaluated the same grid."""
        grid = self._run_simulation(
            lambda archive: search_analyses.evaluate_grid(self.context, archive, options)
        )
        if grid.reusable_blobs:
            self.context.commit_blobs(grid.reusable_blobs)
        return grid

    def predict_outcomes(self, designs: Sequence[Design]) -> dict[int, Design]:
        """Evaluate the designs."""
        return self._run_simulation(
            lambda archive: search_analyses.evaluate_designs(self.context, archive, designs)
        )

    def compute_sensitivity_indices(self) -> Sequence[Tensor]:
        """Evaluate a Sobol sample. The intervals cover the sampling error."""
        return self._run_simulation(
            lambda archive: search_analyses.compute_sensitivity_indices(self.context, archive)
        )

    def select_pair(self, state: SessionState, person: str) -> PairSelection:
        """Search for better designs first, unless the simulator is absent or has no budget."""
        if not can_evaluate_designs(self.context.journal, state):
            return super().select_pair(state, person)
        version = state.get_input_version(person).SerializeToString()
        return self._run_simulation(lambda archive: _search_pair(archive, state, person), version)

    def run_initial_search(self) -> Explored:
        """Search under the current spec, and return the event to log."""
        return self._run_simulation(lambda archive: _search_space(archive, self.context.state))

    def _run_simulation(
        self, create_simulation: Callable[[SearchArchive], Simulation[T]], version: Hashable = None
    ) -> T:
        """Return the simulation's result. A change of the search space or `version` restarts it."""
        archive, state = self.load_archive(), self.context.state
        return run_computation(
            self.context,
            (state.search_space_revision, version),
            lambda: request_batches(archive.encoder, create_simulation(archive)),
        )


def _search_space(archive: SearchArchive, state: SessionState) -> Simulation[Explored]:
    encoder, config, event = archive.encoder, archive.search_config, Explored()
    estimator = create_estimator(encoder, state.search_budget)
    baseline = yield from estimator.estimate_designs(encoder.baseline_inputs)
    if not baseline.failed.all():
        event.baseline.CopyFrom(summaries.build_design_message(encoder, baseline, 0))
    known_designs = yield from _reestimate_archive(archive, estimator)
    designs = yield from search.explore_reliably(estimator, known_designs + baseline, config)
    event.designs.CopyFrom(summaries.summaries_to_table(encoder, designs))

    space = encoder.problem.space
    is_affordable = space.cardinality * len(estimator.scenarios) <= state.search_budget
    if config.is_enumerable(space) and is_affordable:
        event.complete = "The space is exhausted: every design has been evaluated."
    elif config.a_posteriori or not estimator.supports_improvement:
        event.complete = "The front is found."
    return event


def _reestimate_archive(
    archive: SearchArchive, estimator: search.DesignEstimator
) -> Simulation[Designs]:
    """Return the designs of earlier searches, with their outcomes under the current spec."""
    encoder = archive.encoder
    designs = archive.designs[encoder.variable_encoder.is_decodable(archive.designs.inputs)]
    outputs = summaries.get_mean_outputs(encoder, designs)[:, None]
    # The stored outputs suffice, unless they are means or the spec needs a new output.
    if not (encoder.spec.uncertainties or archive.is_noisy or outputs.isnan().any()):
        weighted_scenarios = estimator.scenarios, estimator.weights
        return summarize_outputs(encoder, designs.inputs, outputs, weighted_scenarios)
    affordable_count = estimator.simulator.remaining_budget / (2 * estimator.scenario_count)
    inputs = designs.inputs[: int(min(len(designs), affordable_count))]
    return (yield from estimator.replicate_designs(inputs))


def _search_pair(
    archive: SearchArchive, state: SessionState, person: str
) -> Simulation[PairSelection]:
    encoder = archive.encoder
    answers = encode_answers(encoder, state, person, archive.device)
    # The searches of several people may run concurrently.
    estimator = create_estimator(encoder, state.search_budget / len({person, *state.person_states}))
    step = yield from search.improve_reliably(
        estimator, *archive.split_designs(), answers, archive.search_config
    )
    archive = replace(archive, designs=archive.designs + step.found)
    added_designs = summaries.summaries_to_table(encoder, step.found)
    return PairSelection(archive, step.posterior, step.pair, added_designs)
