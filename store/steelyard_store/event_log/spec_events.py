"""Folding the events that create a session or change its spec into a `SessionState`."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING

from steelyard.session_kind import SessionKind
from steelyard.v1.changes_pb2 import SessionChange
from steelyard.v1.spec_pb2 import Spec
from steelyard_store.event_log import answer_events, run_events
from steelyard_store.v1.log_pb2 import Created, Event, Explored, Forked, Updated

if TYPE_CHECKING:
    from steelyard_store.event_log.state import SessionState

# A change of any other field can alter the designs or their outcomes.
FIELDS_OUTSIDE_SEARCH_SPACE = {
    "simulator": ("budget", "acquisition"),
    "preferences": (
        *("options", "risk_level", "answers_from", "share_people"),
        *("exchange_rates", "importance_order"),
    ),
}


def has_same_search_space(spec: Spec, other_spec: Spec) -> bool:
    """Return whether designs that were selected under one spec are valid under the other."""
    return _get_search_space(spec) == _get_search_space(other_spec)


def apply_creation(state: SessionState, event: Event) -> SessionChange:
    """Start the session, with what it copies from another, and return the reply."""
    created = event.created
    state.creation_event = event
    state.kind = SessionKind.from_spec(created.spec, created.HasField("table"))
    state.model_tag = created.spec.simulator.model_tag or created.forked.model_tag
    state.extra_run_ids.update(created.forked.extra_run_ids)
    _set_spec(state, created, is_new_space=True)
    if created.format > 1:
        answer_events.apply_copied_answers(state, created.inherited)
    _apply_fork(state, created.forked)
    return _build_reply(state, created.forked.summary)


def apply_update(state: SessionState, updated: Updated) -> SessionChange:
    """Replace the spec, revise the answers, runs and archive, and return the reply."""
    old_spec, model_tag = state.spec, updated.spec.simulator.model_tag
    # Any update retries an initial search that found no design.
    is_new_space = (
        updated.table_replaced
        or state.is_initial_search_empty
        or not has_same_search_space(old_spec, updated.spec)
    )
    _set_spec(state, updated, is_new_space)
    if updated.table_replaced:
        state.table_revision = state.revision
    answer_events.apply_answer_revisions(state, updated.revised_answers, old_spec)
    if model_tag not in ("", state.model_tag):
        state.included_run_ids.clear()
        state.study = None
        run_events.set_model_tag(state, model_tag)
    for run in updated.revised_runs:
        run_events.store_run(state, run)
    if updated.revised_runs or old_spec.objectives != updated.spec.objectives:
        state.study = None
    if updated.HasField("revised_archive"):
        archive = updated.revised_archive
        state.explored = Explored(designs=archive) if archive.columns else None
        state.added_designs = {}
    return _build_reply(state, updated.summary)


def apply_initial_search(state: SessionState, explored: Explored) -> None:
    """Replace the archive by the result of an initial search."""
    state.explored, state.added_designs = explored, {}
    state.initial_search_revision = state.revision
    state.evaluation_count_before_search = state.progress.finished
    state.mark_designs_changed()


def _set_spec(state: SessionState, event: Created | Updated, is_new_space: bool) -> None:
    old_spec, state.spec = state.spec, event.spec
    state.spec_history[state.revision] = event.spec
    state.spec_revision = state.revision
    state.table_summary = event.table if event.HasField("table") else None
    if not state.spec.simulator.HasField("budget"):
        state.progress.ClearField("budget")
    elif state.spec.simulator.budget != old_spec.simulator.budget or state.revision == 1:
        state.progress.budget = state.spec.simulator.budget + len(state.extra_run_ids)
    if is_new_space:
        state.search_space_revision, state.is_space_exhausted = state.revision, False
        state.evaluation_count_before_search = state.progress.finished
    has_new_preferences = old_spec.preferences != state.spec.preferences
    state.mark_designs_changed(withdraw_queries=is_new_space or has_new_preferences)


def _apply_fork(state: SessionState, forked: Forked) -> None:
    state.included_run_ids.update(forked.included_run_ids)
    for run in forked.runs:
        run_events.store_run(state, run)
        state.requeue_attempts[run.id] = run.metadata.attempt
    state.proposal_revisions = dict.fromkeys(forked.proposed_run_ids, state.revision)
    if forked.HasField("explored"):
        state.explored = forked.explored
        state.initial_search_revision = 0 if forked.needs_search else state.revision
        # Negative ids precede those of all queries, so no retraction removes these designs.
        for index, designs in enumerate(forked.added_designs, -len(forked.added_designs)):
            state.added_designs[str(index)] = designs


def _build_reply(state: SessionState, summary: SessionChange) -> SessionChange:
    reply = SessionChange(session=state.build_session_message())
    reply.MergeFrom(summary)
    return reply


def _get_search_space(spec: Spec) -> Spec:
    search_space = copy.deepcopy(spec)
    search_space.name = ""
    for group, field_names in FIELDS_OUTSIDE_SEARCH_SPACE.items():
        message = getattr(search_space, group)
        message.SetInParent()
        for field_name in field_names:
            message.ClearField(field_name)
    return search_space
