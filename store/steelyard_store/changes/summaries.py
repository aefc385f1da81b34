"""The reply to a change of the spec or the table: what was kept, what was not, and why."""

from collections import Counter
from collections.abc import Iterator, Mapping

from steelyard.formatting import format_count
from steelyard.v1.changes_pb2 import SessionChange
from steelyard.v1.evaluation_pb2 import Evaluation
from steelyard_store.event_log.state import SessionState
from steelyard_store.sessions.answer_revision import RevisedOptions
from steelyard_store.specs.compiled import CompiledSpec


def summarize_change(
    old_state: SessionState, state: SessionState, answer_revisions: Mapping[str, RevisedOptions]
) -> SessionChange:
    """Return the counts and notes of the reply, without its session."""
    kept_run_ids = {run.id for run in state.usable_runs}
    dropped_runs = [
        state.evaluations[run.id] for run in old_state.usable_runs if run.id not in kept_run_ids
    ]
    summary = SessionChange(
        kept_answer_count=state.answer_count,
        dropped_answer_count=len(state.dropped_answers.keys() - old_state.dropped_answers),
        kept_run_count=len(kept_run_ids),
        dropped_run_count=len(dropped_runs),
        notes=_describe_answers(old_state, state, answer_revisions),
    )
    if (count := len(old_state.inherited_answers) - len(state.inherited_answers)) > 0:
        summary.dropped_answer_count += count
        summary.notes.append(
            f"Dropped {format_count(count, 'inherited answer')} without the new values."
        )
    for reason, count in Counter(run.exclusion_reason for run in dropped_runs).items():
        summary.notes.append(f"Excluded {format_count(count, 'run')}. {reason}")
    summary.notes.extend(_describe_missing_outputs(old_state, state))
    if old_state.explored is not None and state.explored is None:
        summary.notes.append(
            "The designs found so far do not fit the new inputs or model, so the search restarts."
        )
    return summary


def _describe_answers(
    old_state: SessionState, state: SessionState, revisions: Mapping[str, RevisedOptions]
) -> Iterator[str]:
    missing_name_counts = Counter(
        revisions[query_id].missing_names[0]
        for query_id in state.dropped_answers
        if query_id not in old_state.dropped_answers
    )
    for name, count in missing_name_counts.items():
        yield (
            f'Dropped {format_count(count, "answer")} about options whose "{name}" is unknown. A '
            "dropped answer applies again if a later change supplies the value or reverts this."
        )
    if count := len(old_state.dropped_answers.keys() - state.dropped_answers):
        yield f"Restored {format_count(count, 'answer')} that an earlier change had dropped."
    kept_revisions = (revision for revision in revisions.values() if not revision.missing_names)
    count = sum(revision.has_unmatched_row for revision in kept_revisions)
    if count and state.table_revision > old_state.table_revision:
        yield (
            f"Kept {format_count(count, 'answer')} about rows that the new table lacks, with the "
            "values that those rows had."
        )


def _describe_missing_outputs(old_state: SessionState, state: SessionState) -> Iterator[str]:
    old_names = CompiledSpec.from_spec(old_state.spec).output_names
    runs = [run for run in state.usable_runs if run.state == Evaluation.STATE_INCOMPLETE]
    for name in CompiledSpec.from_spec(state.spec).output_names:
        if name not in old_names and (count := sum(name not in run.outputs for run in runs)):
            yield (
                f'"{name}" is missing from {format_count(count, "run")}. Such a run informs the '
                "predictions of its other outputs, but cannot be on a menu."
            )
