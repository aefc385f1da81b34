"""The policies of sessions whose evaluations are cheap enough for an evolutionary search."""

from steelyard.errors import FailedPreconditionError
from steelyard.session_kind import SessionKind
from steelyard.v1.spec_pb2 import Spec
from steelyard_store.backends.contract import Job
from steelyard_store.event_log.state import SessionState
from steelyard_store.jobs.keys import InitialSearchKey, create_job
from steelyard_store.jobs.queues import HEAVY_QUEUE, QUESTIONS_QUEUE
from steelyard_store.sessions.policies.base import (
    SessionPolicy,
    has_sampled_constraint,
    validate_search_space,
    validate_simulator_spec,
)
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_store.specs.validation import require_condition, require_value

# The fewest evaluations for which another search is started.
MIN_SEARCH_BUDGET = 512
# Verifying a probability p needs a budget of this many times 1 / (1 - p).
BUDGET_PER_VIOLATION = 16


class SearchPolicy(SessionPolicy):
    """An initial search builds the archive, and a search after each answer extends it."""

    searches_designs = True

    def needs_initial_search(self, state: SessionState) -> bool:
        return state.initial_search_revision < state.search_space_revision

    def get_next_query_job(self, state: SessionState, person: str) -> Job:
        if not self.needs_initial_search(state):
            return super().get_next_query_job(state, person)
        # Approximating the whole Pareto front would block the queries of other sessions.
        queue = HEAVY_QUEUE if state.spec.preferences.mode == "a_posteriori" else QUESTIONS_QUEUE
        return create_job(state.id, InitialSearchKey(), queue)


class FormulaPolicy(SearchPolicy):
    """The worker evaluates designs by the spec's formulas."""

    kind = SessionKind.FORMULAS
    description = "formulas"

    def validate_spec(self, spec: Spec) -> None:
        validate_search_space(spec)
        CompiledSpec.from_spec(spec).validate_formulas({})


class FastSimulatorPolicy(SearchPolicy):
    """The user's simulator evaluates the search's batches."""

    kind = SessionKind.FAST_SIMULATOR
    description = "a fast simulator"
    evaluates_batches = True

    def validate_spec(self, spec: Spec) -> None:
        validate_simulator_spec(spec)
        for key in ("acquisition", "surrogate"):
            name = getattr(spec.simulator, key)
            message = f'is for slow simulators only, got "{name}" with speed "fast". Remove it'
            require_condition(not name, f"simulator.{key}", message)
        if spec.simulator.HasField("budget"):
            require_value(spec.simulator.budget, "simulator.budget", "at least 1", 0)
        require_condition(
            not spec.preferences.HasField("risk_level"),
            "preferences.risk_level",
            f"must be absent, got {spec.preferences.risk_level}: the menu of a fast simulator "
            "uses mean outcomes",
        )

    def validate_chance_constraint(self, spec: Spec) -> None:
        super().validate_chance_constraint(spec)
        if not spec.simulator.HasField("budget") or not has_sampled_constraint(spec):
            return
        probability = CompiledSpec.from_spec(spec).constraint_probability
        min_budget, budget = round(BUDGET_PER_VIOLATION / (1 - probability)), spec.simulator.budget
        expected = f"at least {min_budget:,} to verify the constraint_probability {probability}"
        require_value(budget >= min_budget, "simulator.budget", expected, f"{budget:,}")

    def validate_update(self, old_state: SessionState, new_state: SessionState) -> None:
        """Reject an update that would lose the archive for lack of budget to reevaluate it."""
        explored = old_state.explored
        if explored is None or not explored.designs.columns:
            return
        if not self.needs_initial_search(new_state):
            return
        # Only the archive of a noisy simulator has intervals, and they need fresh replicates.
        is_noisy = any(column.name.startswith("interval_") for column in explored.designs.columns)
        old_outputs = CompiledSpec.from_spec(old_state.spec).output_names
        new_outputs = CompiledSpec.from_spec(new_state.spec).output_names
        needs_reevaluation = (
            is_noisy
            or new_state.explored is None
            or new_state.spec.uncertainties
            or set(new_outputs) - set(old_outputs)
        )
        if needs_reevaluation and new_state.search_budget < MIN_SEARCH_BUDGET:
            raise FailedPreconditionError(
                "This update must reevaluate the known designs, but simulator.budget leaves "
                f"{new_state.search_budget:,} evaluations and a search needs {MIN_SEARCH_BUDGET}. "
                "Raise the budget in the same update."
            )

    def get_stop_reason(self, state: SessionState) -> str | None:
        if state.explored is None or self.needs_initial_search(state):
            return None
        if state.is_initial_search_empty:
            return (
                "No design has worked. Fix the simulator; any update of the session searches again."
            )
        if state.search_budget < MIN_SEARCH_BUDGET:
            return f"The budget of {state.progress.budget:,} evaluations is spent."
        if state.spec.preferences.mode == "a_priori" and state.get_open_query("") is not None:
            return "The search is done, and this session asks no questions."
        return state.explored.complete or None

    def get_producer_job(self, state: SessionState) -> Job | None:
        if self.needs_initial_search(state):
            return self.get_next_query_job(state, person="")
        return None
