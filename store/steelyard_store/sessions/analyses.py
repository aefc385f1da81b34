"""Validating, storing and canceling the request for a robustness analysis."""

import math

from steelyard.errors import FailedPreconditionError, NotFoundError
from steelyard.v1.analysis_pb2 import AnalysisOptions, Measures
from steelyard.v1.spec_pb2 import Spec
from steelyard_store import limits
from steelyard_store.auth.people import validate_person
from steelyard_store.backends.contract import Blob
from steelyard_store.columns import validate_values
from steelyard_store.event_log.journal import Change, Journal, compute_digest, serialize_blob
from steelyard_store.event_log.state import SessionState
from steelyard_store.jobs.blobs import RESULT_TTL_SECONDS, get_page_blob_name, get_request_blob_name
from steelyard_store.jobs.keys import AnalysisKey, create_job
from steelyard_store.sessions.batches import build_batch_cancellation
from steelyard_store.sessions.policies import get_policy
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_store.specs.validation import require_known_names, require_value

DEFAULT_OPTIONS = AnalysisOptions(
    order_by="coverage", top_percent=10, risk_level=0.9, design_count=256, scenario_count=128
)
# The options of a canceled analysis move to a blob with this prefix.
CANCELED_PREFIX = "canceled/"
UTILITY_MEASURES = ["expected_utility", "utility_cvar"]
MAX_COUNTS = {"design_count": limits.MAX_ANALYZED_DESIGNS, "scenario_count": limits.MAX_SCENARIOS}


def start_analysis(journal: Journal, session_id: str, raw_options: AnalysisOptions) -> str:
    """Store the options, and return the id of the operation that will compute the analysis.

    The id is a digest of the options, designs and answers, so equal requests share one result.
    """
    state = journal.load_state(session_id)
    options = AnalysisOptions()
    options.CopyFrom(DEFAULT_OPTIONS)
    options.MergeFrom(raw_options)
    validate_person(state, options.person)
    _validate_options(state.spec, options)
    limits.check_request_limit(
        get_policy(state).count_analyzed_points(state, options) * len(state.spec.objectives),
        limits.MAX_ANALYZED_OUTCOMES,
        "outcomes (designs × scenarios × objectives)",
        "options.scenario_count",
    )
    answer_digest = state.get_input_version(options.person).answers
    data_version = f"{state.archive_version} {state.progress.failed} {answer_digest}"
    operation_id = compute_digest(options.SerializeToString(deterministic=True), data_version)[:16]
    blob_name = _get_options_blob_name(session_id, operation_id)
    change = Change(blobs={blob_name: serialize_blob(options, RESULT_TTL_SECONDS)})
    journal.commit_change(session_id, lambda _: change)
    return operation_id


def get_operation_person(journal: Journal, session_id: str, operation_id: str) -> str | None:
    """Return whose utility an analysis reports, or None if its options are missing or expired."""
    blob_names = [_get_options_blob_name(session_id, operation_id), CANCELED_PREFIX + operation_id]
    for blob_name in blob_names:
        if options := journal.read_message(session_id, blob_name, AnalysisOptions):
            return options.person
    return None


def require_operation(journal: Journal, session_id: str, operation_id: str) -> None:
    """Raise an error unless the analysis has been requested and not canceled."""
    store = journal.store
    if store.read_blob(session_id, _get_options_blob_name(session_id, operation_id)) is not None:
        return
    if store.read_blob(session_id, CANCELED_PREFIX + operation_id) is not None:
        raise FailedPreconditionError(
            "The analysis was canceled. Call RobustAnalysis to restart it."
        )
    raise NotFoundError(
        "operation_id is unknown, or expired after an hour. Call RobustAnalysis again.",
        field="operation_id",
    )


def cancel_analyses(
    journal: Journal, session_id: str, operation_id: str, person: str | None
) -> None:
    """Stop the unfinished analysis `operation_id`, or if that is empty, all those of `person`.

    A `person` of None means everybody. Deleting a job makes its worker abandon it.
    """
    journal.load_state(session_id)
    if operation_id and get_operation_person(journal, session_id, operation_id) is None:
        require_operation(journal, session_id, operation_id)

    def build_change(_state: SessionState) -> Change:
        blobs: dict[str, Blob | None] = {}
        jobs = []
        prefix = _get_options_blob_name(session_id, "")
        for other_id in journal.store.list_blob_suffixes(session_id, prefix):
            job = create_job(session_id, AnalysisKey(other_id))
            options = journal.read_message(session_id, prefix + other_id, AnalysisOptions)
            is_selected = (
                options and operation_id in ("", other_id) and person in (None, options.person)
            )
            is_finished = (
                journal.store.read_blob(session_id, get_page_blob_name(job, "")) is not None
            )
            if options and is_selected and not is_finished:
                blobs[prefix + other_id] = None
                blobs[CANCELED_PREFIX + other_id] = serialize_blob(options, RESULT_TTL_SECONDS)
                jobs.append(job)
        change = build_batch_cancellation(journal, session_id, {job.name for job in jobs})
        return Change(blobs=change.blobs | blobs, completed_jobs=[*change.completed_jobs, *jobs])

    journal.commit_change(session_id, build_change)


def _get_options_blob_name(session_id: str, operation_id: str) -> str:
    return get_request_blob_name(create_job(session_id, AnalysisKey(operation_id)))


def _validate_options(spec: Spec, options: AnalysisOptions) -> None:
    compiled_spec = CompiledSpec.from_spec(spec)
    if not spec.objectives or any(objective.goal == "none" for objective in spec.objectives):
        raise FailedPreconditionError("An analysis needs objectives with a direction or a target.")
    measures = [field.name for field in Measures.DESCRIPTOR.fields]
    if not compiled_spec.has_utility_over_decisions:
        measures += UTILITY_MEASURES
    require_known_names([options.order_by], measures, "measure", "options.order_by")
    objective_names = filter(None, [options.objective, *options.origin])
    require_known_names(objective_names, compiled_spec.objective_names, "objective", "options")
    percent, risk_level = options.top_percent, options.risk_level
    require_value(0 < percent <= 100, "options.top_percent", "above 0 and at most 100", percent)
    require_value(0 < risk_level < 1, "options.risk_level", "between 0 and 1", risk_level)
    for name, value in options.origin.items():
        require_value(math.isfinite(value), "options.origin", "finite", f'{value} for "{name}"')
    for name, limit in MAX_COUNTS.items():
        count = getattr(options, name)
        require_value(0 < count <= limit, f"options.{name}", f"from 1 to {limit:,}", f"{count:,}")
    max_count = limits.MAX_CONDITIONAL_FRONTS
    limits.check_request_limit(len(options.conditions), max_count, "conditions", "options")
    for index, scenario in enumerate(options.conditions):
        known_names = compiled_spec.uncertainty_names
        require_known_names(scenario.values, known_names, "uncertainty", "options.conditions")
        # The worker checks the other uncertainties, whose values only the table has.
        validate_values(
            scenario.values,
            compiled_spec.declared_uncertainty_names,
            compiled_spec.get_choices_by_name(),
            f"options.conditions[{index}]",
        )
