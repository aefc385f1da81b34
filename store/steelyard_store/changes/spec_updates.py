"""Changing the spec or the table of a session."""

import copy
from collections.abc import Callable
from operator import attrgetter

from google.protobuf.message import Message

from steelyard.errors import FailedPreconditionError
from steelyard.formatting import format_count
from steelyard.updates import UPDATABLE_PATHS
from steelyard.v1.changes_pb2 import ReplaceTableRequest, SessionChange, UpdateSpecRequest
from steelyard.v1.service_pb2 import UpdateSessionRequest
from steelyard.v1.session_pb2 import Session, Table
from steelyard.v1.spec_pb2 import Spec
from steelyard_store.changes import evaluation_revision
from steelyard_store.changes.descriptions import describe_spec_changes
from steelyard_store.changes.summaries import summarize_change
from steelyard_store.changes.table_replacement import adapt_spec_to_table
from steelyard_store.columns import count_rows
from steelyard_store.evaluations.screening import screen_runs
from steelyard_store.event_log.journal import Change, Journal, serialize_blob
from steelyard_store.event_log.spec_events import has_same_search_space
from steelyard_store.event_log.state import SessionState
from steelyard_store.jobs.blobs import TABLE_BLOB_NAME
from steelyard_store.sessions.answer_revision import OptionReviser, RevisedOptions
from steelyard_store.sessions.batches import build_batch_cancellation
from steelyard_store.sessions.policies import get_policy, get_spec_policy, resolve_spec
from steelyard_store.sessions.uploads import build_upload_reference, load_upload
from steelyard_store.specs.registry import load_registry, validate_registry_names
from steelyard_store.specs.validation import require_condition
from steelyard_store.v1.log_pb2 import Event, Updated


def update_spec(journal: Journal, request: UpdateSpecRequest) -> SessionChange:
    """Replace the spec and, with a `table_id`, the table."""
    require_condition(request.HasField("spec"), "spec", "is missing. Give the whole new spec")
    return _commit_update(journal, request, lambda _: request.spec, request.table_id)


def replace_table(journal: Journal, request: ReplaceTableRequest) -> SessionChange:
    """Replace the table."""
    require_condition(request.table_id, "table_id", "is empty. Get one from UploadTable")
    return _commit_update(journal, request, lambda old_spec: old_spec, request.table_id)


def update_session(journal: Journal, request: UpdateSessionRequest) -> Session:
    """Return the session with the fields in `update_mask` replaced."""
    paths = list(request.update_mask.paths)
    message = f"must name some of {', '.join(UPDATABLE_PATHS)}, got {paths!r:.200}"
    require_condition(paths and set(paths) <= set(UPDATABLE_PATHS), "update_mask", message)

    def edit_spec(old_spec: Spec) -> Spec:
        spec = copy.deepcopy(old_spec)
        for path in paths:
            _copy_field(request.spec, spec, path)
        expected, actual = _describe_variables(old_spec), _describe_variables(spec)
        message = (
            f"must keep their names, order and kinds {expected!r:.500}, got {actual!r:.500}. To "
            "change those, replace the whole spec"
        )
        require_condition(actual == expected, "variables", message)
        return spec

    return _commit_update(journal, request, edit_spec, table_id="").session


def build_update_event(
    journal: Journal, state: SessionState, raw_spec: Spec, new_table: Table | None
) -> Event:
    """Return the event that changes the session, or raise an error if the change cannot apply."""
    table = old_table = journal.read_message(state.id, TABLE_BLOB_NAME, Table)
    is_table_new = new_table is not None and new_table != old_table
    if new_table is not None and is_table_new:
        table = new_table
        if old_table is not None:
            raw_spec = adapt_spec_to_table(raw_spec, state.spec, old_table, table)
    policy, new_policy = get_policy(state), get_spec_policy(raw_spec, table)
    if new_policy is not policy:
        raise FailedPreconditionError(
            f"Session {state.id} has {policy.description}, and cannot change to "
            f"{new_policy.description}. Create a new session with `preferences.answers_from`."
        )
    spec, table_summary = resolve_spec(raw_spec, table)
    _validate_changed_settings(journal, state, spec)

    event = Event(updated=Updated(spec=spec, table=table_summary, table_replaced=is_table_new))
    updated, answer_revisions = event.updated, {}
    if is_table_new or not has_same_search_space(state.spec, spec):
        updated.revised_runs.extend(evaluation_revision.revise_runs(state, spec))
        updated.revised_runs.extend(screen_runs(state.with_event(event)))
        if (archive := evaluation_revision.revise_archive(state, spec)) is not None:
            updated.revised_archive.CopyFrom(archive)
        reviser = OptionReviser(spec, table, state.with_event(event).usable_runs)
        answer_revisions = _revise_answers(state, reviser, updated)
    new_state = state.with_event(event)
    policy.validate_update(state, new_state)

    sentences = list(describe_spec_changes(state.spec, spec))
    if is_table_new and old_table and table:
        old_rows, row_count = format_count(count_rows(old_table), "row"), count_rows(table)
        sentences.insert(0, f"Replaced the table of {old_rows} by one of {row_count:,}.")
    summary = summarize_change(state, new_state, answer_revisions)
    updated.summary.CopyFrom(summary)
    updated.summary.notes[:] = [*(sentences or ["Nothing changed."]), *summary.notes]
    event.description = " ".join(updated.summary.notes)
    return event


def _commit_update(
    journal: Journal,
    request: UpdateSpecRequest | ReplaceTableRequest | UpdateSessionRequest,
    edit_spec: Callable[[Spec], Spec],
    table_id: str,
) -> SessionChange:
    def build_change(state: SessionState) -> Change:
        table = load_upload(journal, table_id) if table_id else None
        event = build_update_event(journal, state, edit_spec(state.spec), table)
        new_state, change = state.with_event(event), Change()
        if not evaluation_revision.has_same_simulator_inputs(state.spec, new_state.spec):
            if state.pending_confirmations:
                raise FailedPreconditionError(
                    "The runs that confirm a menu are being queued. Change the inputs after that."
                )
            change = build_batch_cancellation(journal, state.id)
        change.events, change.enqueued_jobs = [event], get_policy(state).get_initial_jobs(new_state)
        if table is not None:
            change.blobs |= {TABLE_BLOB_NAME: serialize_blob(table)}
            change.blobs |= build_upload_reference(table_id)
        return change

    return journal.commit_idempotent(request.session_id, request, build_change, SessionChange)


def _validate_changed_settings(journal: Journal, state: SessionState, spec: Spec) -> None:
    """Apply the rules for new specs only to what changes, so that an old session can go on."""
    old_spec = state.spec
    source_id = spec.preferences.answers_from
    message = f'is read only when a session is created, so it cannot change to "{source_id}"'
    is_same_source = source_id in ("", old_spec.preferences.answers_from)
    require_condition(is_same_source, "preferences.answers_from", message)

    def has_changed(*field_names: str) -> bool:
        return any(attrgetter(name)(spec) != attrgetter(name)(old_spec) for name in field_names)

    if has_changed("constraint_probability", "constraints", "uncertainties"):
        get_policy(state).validate_chance_constraint(spec)
    registry_fields = ("simulator.acquisition", "simulator.surrogate", "preferences.utility_over")
    if has_changed(*registry_fields, "objectives", "uncertainties") and (
        registry := load_registry(journal.store)
    ):
        validate_registry_names(spec, registry)


def _revise_answers(
    state: SessionState, reviser: OptionReviser, updated: Updated
) -> dict[str, RevisedOptions]:
    """Fill in `updated.revised_answers`, and return the revision of every answer by query id."""
    revisions = {}
    effective_answers = [(answer, state.spec) for answer in state.answers]
    for answer, old_spec in [*effective_answers, *state.dropped_answers.values()]:
        query_id, options = answer.query.id, list(answer.query.options)
        was_dropped = query_id in state.dropped_answers
        revision = reviser.revise_options(options, old_spec, updated.table_replaced or was_dropped)
        revisions[query_id] = revision
        if revision.missing_names:
            if not was_dropped:
                updated.revised_answers.get_or_create(query_id)
        elif was_dropped or revision.options != options:
            updated.revised_answers[query_id].designs.extend(revision.options)
    return revisions


def _copy_field(source: Message, target: Message, path: str) -> None:
    """Unlike `FieldMask.MergeMessage`, this distinguishes an absent field from a zero."""
    name, _, nested_path = path.partition(".")
    if nested_path:
        _copy_field(getattr(source, name), getattr(target, name), nested_path)
        return
    target.ClearField(name)
    content = {field.name: value for field, value in source.ListFields() if field.name == name}
    target.MergeFrom(type(target)(**content))


def _describe_variables(spec: Spec) -> list[tuple[str, str | None]]:
    """Return each variable's name, and the type of its choices or "range"."""
    return [
        (variable.name, variable.choices[0].WhichOneof("kind") if variable.choices else "range")
        for variable in spec.variables
    ]
