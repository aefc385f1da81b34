"""Estimates of the CPU time of jobs, by which the runtime routes and orders them.

An estimate reads only sizes from the session state, and is meant to hold within a factor of three.
It does not affect any result.
"""

from steelyard_store.event_log.state import SessionState
from steelyard_store.jobs.keys import JobKey, JobKind
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_worker.context import JobContext
from steelyard_worker.conversion.summaries import SUMMARY_SCENARIO_COUNT
from steelyard_worker.sources.base import ARCHIVE_CACHE_NAME

# The time of each kind of job in a small session whose archive is cached.
DEFAULT_BASE_SECONDS = 0.03
BASE_SECONDS = {JobKind.PROPOSAL: 0.2, JobKind.ANALYSIS: 1.0, JobKind.SENSITIVITY: 1.0}
KINDS_WITHOUT_UTILITY = frozenset(
    {
        JobKind.INITIAL_SEARCH,
        JobKind.CACHE_WARMUP,
        JobKind.DESIGN_LIST,
        JobKind.OUTCOME_PREDICTION,
        JobKind.SENSITIVITY,
    }
)

SECONDS_PER_ANSWER = 5e-4
SECONDS_PER_TABLE_OUTCOME = 3e-6
SECONDS_PER_SCENARIO_OUTCOME = 1e-7
SECONDS_PER_RUN = 5e-4
SECONDS_PER_CUBED_RUN = 1e-10
SEARCH_SECONDS_PER_VARIABLE = 0.02
LONG_SEARCH_SECONDS = 3.0


def estimate_job_seconds(context: JobContext, key: JobKey) -> float:
    """Return the approximate CPU time of the job in this process, given its cache."""
    state = context.state
    seconds = BASE_SECONDS.get(key.kind, DEFAULT_BASE_SECONDS)
    if not context.is_cached(ARCHIVE_CACHE_NAME, state.archive_version):
        seconds += _estimate_table_seconds(state) + _estimate_surrogate_seconds(state)
    if key.kind is JobKind.INITIAL_SEARCH:
        seconds += _estimate_search_seconds(state)
    if key.kind not in KINDS_WITHOUT_UTILITY:
        seconds += SECONDS_PER_ANSWER * _count_fitted_answers(state, key)
    return seconds


def _estimate_table_seconds(state: SessionState) -> float:
    row_count = state.table_summary.row_count if state.table_summary else 0
    seconds_per_outcome = SECONDS_PER_TABLE_OUTCOME
    if state.spec.uncertainties:
        seconds_per_outcome += SECONDS_PER_SCENARIO_OUTCOME * SUMMARY_SCENARIO_COUNT
    return row_count * max(len(state.spec.objectives), 1) * seconds_per_outcome


def _estimate_surrogate_seconds(state: SessionState) -> float:
    run_count = len(state.evaluations)
    output_count = len(CompiledSpec.from_spec(state.spec).output_names)
    return output_count * (SECONDS_PER_RUN * run_count + SECONDS_PER_CUBED_RUN * run_count**3)


def _estimate_search_seconds(state: SessionState) -> float:
    verifies_chance_constraint = state.spec.uncertainties and state.spec.constraints
    if state.spec.preferences.mode == "a_posteriori" or verifies_chance_constraint:
        return LONG_SEARCH_SECONDS
    uncertainty_factor = 4 if state.spec.uncertainties else 1
    return SEARCH_SECONDS_PER_VARIABLE * len(state.spec.variables) * uncertainty_factor


def _count_fitted_answers(state: SessionState, key: JobKey) -> int:
    """Return the answer count of the key's person, or of everybody for any other job."""
    fields = vars(key)
    if "person" not in fields or fields.get("aggregation"):
        return state.answer_count
    return len(state.get_person_state(fields["person"]).answers)
