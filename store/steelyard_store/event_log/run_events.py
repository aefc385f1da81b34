"""Folding the events of simulator runs into a `SessionState`."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING

from steelyard.v1.changes_pb2 import RunsChange
from steelyard.v1.evaluation_pb2 import Evaluation
from steelyard_store.v1.log_pb2 import BatchEvaluated, Proposed, RunsChanged

if TYPE_CHECKING:
    from steelyard_store.event_log.state import SessionState

# The states of a run that can inform the surrogate.
RESULT_RUN_STATES = (
    Evaluation.STATE_SUCCEEDED,
    Evaluation.STATE_FAILED,
    Evaluation.STATE_INCOMPLETE,
)


def apply_proposal(state: SessionState, proposed: Proposed) -> None:
    """Open the proposed runs."""
    for run in proposed.evaluations:
        store_run(state, run)
        state.proposal_revisions[run.id] = state.revision
    if proposed.confirming:
        state.pending_confirmations = state.pending_confirmations[1:]
        state.extra_run_ids.update(run.id for run in proposed.evaluations)
        progress = state.progress
        run_count = len(proposed.evaluations)
        progress.budget = max(progress.budget + run_count, progress.finished + progress.open)
    else:
        state.is_space_exhausted = proposed.exhausted
        if proposed.HasField("study"):
            state.study = proposed.study


def apply_evaluation(state: SessionState, run: Evaluation) -> None:
    """Add or replace a run, and invalidate what was derived from its earlier version."""
    previous = state.evaluations.get(run.id)
    store_run(state, run)
    run = state.evaluations[run.id]
    had_result = previous is not None and previous.state in RESULT_RUN_STATES
    if previous is not None and had_result and _get_result(previous) == _get_result(run):
        state.mark_designs_changed()  # A menu's notes quote those of the runs.
        return
    if had_result or run.state == Evaluation.STATE_WITHDRAWN:
        state.is_space_exhausted = False
    was_success = previous is not None and previous.state == Evaluation.STATE_SUCCEEDED
    if was_success:
        # Open queries, the reference point and the errors may show values that no longer count.
        state.correction_revision, state.study = state.revision, None
    # Until a run succeeds, the menu's note quotes the latest failure, so it must be recomputed.
    has_only_failures = state.progress.failed == state.progress.finished
    has_outputs = run.state in (Evaluation.STATE_SUCCEEDED, Evaluation.STATE_INCOMPLETE)
    if has_outputs or had_result or has_only_failures:
        state.mark_designs_changed(withdraw_queries=was_success)


def apply_run_changes(state: SessionState, changed: RunsChanged) -> RunsChange:
    """Replace the runs, and return the reply."""
    progress = state.progress
    for run in changed.runs:
        if changed.action == RunsChanged.ACTION_INCLUDE:
            state.included_run_ids.add(run.id)
        apply_evaluation(state, run)
        if changed.action == RunsChanged.ACTION_ENQUEUE:
            state.requeue_attempts[run.id] = run.metadata.attempt
            if run.id in state.proposal_revisions:
                state.proposal_revisions[run.id] = state.revision
            if progress.finished + progress.open > progress.budget:
                state.extra_run_ids.add(run.id)
                progress.budget = progress.finished + progress.open
        elif run.state == Evaluation.STATE_WITHDRAWN and run.id in state.extra_run_ids:
            state.extra_run_ids.remove(run.id)
            progress.budget -= 1
    return RunsChange(runs=[state.evaluations[run.id] for run in changed.runs], progress=progress)


def apply_batch(state: SessionState, batch: BatchEvaluated) -> None:
    """Count the evaluations of a fast simulator's batch."""
    state.progress.finished += batch.count
    state.progress.failed += batch.failed
    if batch.last_failure:
        state.progress.last_failure = batch.last_failure


def store_run(state: SessionState, run: Evaluation) -> None:
    """Replace the earlier version of `run`, and update the counts."""
    previous = state.evaluations.get(run.id)
    if previous is not None:
        _count_run(state, previous, -1)
    state.evaluations[run.id] = run = _apply_model_tag(state, run)
    _count_run(state, run, +1)
    if run.state in RESULT_RUN_STATES:
        state.result_run_ids.setdefault(run.id)
        state.run_revision = state.revision
    elif run.id in state.result_run_ids:
        del state.result_run_ids[run.id]
        state.run_revision = state.revision
    is_new_failure = run.failure and (previous is None or previous.failure != run.failure)
    if is_new_failure and not run.imported:
        state.progress.last_failure = run.failure
    elif not state.progress.failed:
        state.progress.last_failure = ""
    if run.state == Evaluation.STATE_SUCCEEDED and run.metadata.model_tag and not state.model_tag:
        set_model_tag(state, run.metadata.model_tag)


def set_model_tag(state: SessionState, model_tag: str) -> None:
    """Use the runs with `model_tag` or without a tag, and exclude the others."""
    state.model_tag = model_tag
    for run in list(state.evaluations.values()):
        if run.metadata.model_tag:
            store_run(state, run)


def _apply_model_tag(state: SessionState, run: Evaluation) -> Evaluation:
    """Return `run`, excluded if it has another model tag. An exclusion by the user stays."""
    run_tag = run.metadata.model_tag
    reason = f'It was run with another model tag, "{run_tag}".'
    if not run_tag or (run.excluded and run.exclusion_reason != reason):
        return run
    run = copy.copy(run)
    run.excluded = state.model_tag not in ("", run_tag) and run.id not in state.included_run_ids
    run.exclusion_reason = reason if run.excluded else ""
    return run


def _get_result(run: Evaluation) -> tuple[object, ...]:
    return run.state, run.excluded, run.inputs, run.outputs


def _count_run(state: SessionState, run: Evaluation, increment: int) -> None:
    progress = state.progress
    if run.excluded:
        progress.excluded += increment
    if run.imported:
        progress.imported += increment
    elif run.state == Evaluation.STATE_OPEN:
        progress.open += increment
    elif run.state in RESULT_RUN_STATES:
        progress.finished += increment
        if run.state == Evaluation.STATE_FAILED:
            progress.failed += increment
