"""The interface of a session policy, and the validation that several policies share."""

from abc import ABC, abstractmethod
from typing import ClassVar

from steelyard.session_kind import SessionKind
from steelyard.v1.analysis_pb2 import AnalysisOptions
from steelyard.v1.session_pb2 import Table, TableSummary
from steelyard.v1.spec_pb2 import Spec
from steelyard_store import limits
from steelyard_store.backends.contract import Job
from steelyard_store.columns import validate_values
from steelyard_store.event_log.state import SessionState
from steelyard_store.jobs.keys import NextQueryKey, create_job
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_store.specs.scenarios import count_scenarios
from steelyard_store.specs.validation import (
    UNCERTAINTY_SOURCES,
    require_choice,
    require_condition,
    require_known_names,
)


class SessionPolicy(ABC):
    """The rules that differ by session kind. The defaults describe a fixed set of designs."""

    kind: ClassVar[SessionKind]
    # The source of the designs, for messages.
    description: ClassVar[str]
    # Whether a search extends the archive after each answer.
    searches_designs: ClassVar[bool] = False
    # Whether a simulator evaluates batches, which are blobs that a suspended job waits for.
    evaluates_batches: ClassVar[bool] = False

    @property
    def has_table(self) -> bool:
        """Whether the session stores a table beside its log."""
        return self.kind.has_table

    @property
    def has_simulator(self) -> bool:
        """Whether the user's code leases evaluations."""
        return self.kind.has_simulator

    @property
    def has_individual_runs(self) -> bool:
        """Whether each evaluation is a logged run, so that runs can be imported and confirmed."""
        return self.kind.has_individual_runs

    @abstractmethod
    def validate_spec(self, spec: Spec) -> None:
        """Raise `InvalidArgumentError` if `spec`, whose common fields are valid, does not apply."""

    def validate_chance_constraint(self, spec: Spec) -> None:
        """Reject a `constraint_probability` that is too close to 1 to verify by sampling."""
        probability, limit = spec.constraint_probability, limits.MAX_SAMPLED_CONSTRAINT_PROBABILITY
        message = (
            f"must be at most {limit}, got {probability}: with a continuous uncertainty, a higher "
            "one cannot be verified by sampling. To require more, list the cases as `scenarios`"
        )
        is_valid = probability <= limit or not has_sampled_constraint(spec)
        require_condition(is_valid, "constraint_probability", message)

    def bind_table(self, spec: Spec, table: Table | None) -> TableSummary | None:
        """Validate `table` against `spec`, copy its units into `spec`, and return its summary."""
        return None

    def validate_update(self, old_state: SessionState, new_state: SessionState) -> None:
        """Raise if a valid new spec conflicts with the evaluations so far."""
        return

    def count_analyzed_points(self, state: SessionState, options: AnalysisOptions) -> int:
        """Return the number of designs × scenarios that an analysis asks for."""
        scenario_count = count_scenarios(
            state.spec, state.spec.uncertainties, options.scenario_count
        )
        return options.design_count * scenario_count

    def needs_initial_search(self, state: SessionState) -> bool:
        """Return whether the archive must first be searched for under the current spec."""
        return False

    def get_next_query_job(self, state: SessionState, person: str) -> Job:
        """Return the job that must run next for `person` to get a query."""
        return create_job(state.id, NextQueryKey(person))

    def get_initial_jobs(self, state: SessionState) -> list[Job]:
        """Return the jobs to enqueue with the event that creates or updates the spec."""
        return [self.get_next_query_job(state, person="")]

    def get_required_jobs(self, state: SessionState) -> list[Job]:
        """Return all unfinished jobs that the log implies, for a session that has no jobs."""
        jobs = {
            self.get_next_query_job(state, person)
            for person in state.respondents
            if self.needs_initial_search(state) or state.get_open_query(person) is None
        }
        return sorted(jobs)

    def get_stop_reason(self, state: SessionState) -> str | None:
        """Return why a simulator will get no more evaluations, or None while it may."""
        return None

    def get_producer_job(self, state: SessionState) -> Job | None:
        """Return the job that would create evaluations for an idle simulator, if there is one."""
        return None

    def is_fully_leased(self, state: SessionState) -> bool:
        """Return, given an empty queue, whether every remaining evaluation is already leased."""
        return False

    def expects_more_runs(self, state: SessionState) -> bool:
        """Return whether the archive can still grow without further answers."""
        return False


def validate_search_space(spec: Spec) -> None:
    """Require a spec that describes every input and formula without the help of a table."""
    require_condition(spec.variables, "variables", "is empty. Give variables to search, or a table")
    for index, variable in enumerate(spec.variables):
        missing_names = [name for name in ("low", "high") if not variable.HasField(name)]
        message = f"must have low and high, or choices, but has no {' or '.join(missing_names)}"
        require_condition(variable.choices or not missing_names, f"variables[{index}]", message)
    compiled_spec = CompiledSpec.from_spec(spec)
    for index, name in enumerate(compiled_spec.uncertainty_names):
        message = f'("{name}") must have one of {UNCERTAINTY_SOURCES}, got none'
        is_declared = name in compiled_spec.declared_uncertainty_names
        require_condition(is_declared, f"uncertainties[{index}]", message)
    choices_by_name = compiled_spec.get_choices_by_name()
    for group in ("variables", "uncertainties"):
        for index, item in enumerate(getattr(spec, group)):
            if item.HasField("previous_value"):
                field = f"{group}[{index}].previous_value"
                validate_values(
                    {item.name: item.previous_value}, [item.name], choices_by_name, field
                )
    if spec.baseline:
        active_names = compiled_spec.get_active_names(spec.baseline)
        validate_values(spec.baseline, active_names, choices_by_name, "baseline")
        require_known_names(spec.baseline, compiled_spec.variable_names, "variable", "baseline")


def validate_simulator_spec(spec: Spec) -> None:
    """Apply the rules that all simulators share."""
    require_choice(spec.simulator.speed, ("fast", "slow"), "simulator.speed")
    validate_search_space(spec)
    require_condition(spec.objectives, "objectives", "is empty. Name what the simulator computes")
    compiled_spec = CompiledSpec.from_spec(spec)
    compiled_spec.validate_formulas(dict.fromkeys(compiled_spec.output_names))
    message = "has nothing to do, because formulas compute every objective and limit. Remove it"
    require_condition(compiled_spec.output_names, "simulator", message)
    bounded_names = [output.name for output in spec.outputs]
    require_known_names(bounded_names, compiled_spec.output_names, "output", "outputs")


def has_sampled_constraint(spec: Spec) -> bool:
    """Return whether the probability of satisfying the constraints can only be estimated."""
    compiled_spec = CompiledSpec.from_spec(spec)
    random_names = {item.name for item in spec.uncertainties if item.WhichOneof("distribution")}
    if random_names and spec.HasField("simulator"):
        random_names.update(compiled_spec.output_names)
    read_names = (name for constraint in compiled_spec.constraints for name in constraint.names)
    return bool(random_names & compiled_spec.find_dependencies(read_names))
