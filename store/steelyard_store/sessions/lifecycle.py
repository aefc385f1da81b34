"""Creating, listing and deleting sessions."""

from collections.abc import Iterable
from contextlib import suppress

from steelyard.errors import AlreadyExistsError, NotFoundError
from steelyard.v1.changes_pb2 import SessionChange
from steelyard.v1.service_pb2 import (
    CreateSessionRequest,
    DeleteSessionRequest,
)
from steelyard.v1.session_pb2 import Answer, Session, Table
from steelyard.v1.spec_pb2 import Spec
from steelyard_store.auth.tokens import revoke_session_tokens
from steelyard_store.backends.contract import FORMAT_VERSION, Blob, UnsupportedFormatError
from steelyard_store.event_log.answer_events import replace_options
from steelyard_store.event_log.journal import (
    Change,
    IdempotentRequest,
    Journal,
    compute_digest,
    require_request_id,
    serialize_blob,
)
from steelyard_store.event_log.state import SessionState
from steelyard_store.jobs.blobs import TABLE_BLOB_NAME
from steelyard_store.sessions.answer_revision import OptionReviser
from steelyard_store.sessions.policies import get_policy, get_spec_policy, resolve_spec
from steelyard_store.sessions.uploads import (
    UPLOAD_NAMESPACE,
    UPLOAD_TTL_SECONDS,
    delete_uploads,
    load_upload,
)
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_store.specs.registry import load_registry, validate_registry_names
from steelyard_store.specs.validation import require_condition
from steelyard_store.v1.log_pb2 import Created, Event


def create_session(journal: Journal, request: CreateSessionRequest) -> Session:
    """Return the new session. Its id is derived from `request_id`, so a retry finds it again."""

    def build_change(state: SessionState) -> Change:
        table = load_upload(journal, request.table_id) if request.table_id else None
        spec, summary = resolve_spec(request.spec, table)
        # Updates and imports skip this check: an existing session must outlive a removed name.
        if registry := load_registry(journal.store):
            validate_registry_names(spec, registry)
        get_spec_policy(spec, table).validate_chance_constraint(spec)
        inherited = _copy_answers(journal, spec, table) if spec.preferences.answers_from else []
        created = Created(format=FORMAT_VERSION, spec=spec, table=summary, inherited=inherited)
        return build_creation_change(state, Event(created=created), table)

    session_id = derive_session_id(request)
    reply = journal.commit_idempotent(
        session_id, request, build_change, SessionChange, allow_new=True
    )
    return reply.session


def derive_session_id(request: IdempotentRequest) -> str:
    """Return the id of the session that `request` creates."""
    return compute_digest(require_request_id(request))[:12]


def build_creation_change(state: SessionState, event: Event, table: Table | None) -> Change:
    """Return the change that stores a session's first event and its table, and starts its jobs."""
    if state.revision:
        message = f"Session {state.id}, whose id derives from this request_id, already exists."
        raise AlreadyExistsError(message, field="request_id")
    new_state = state.with_event(event)
    policy = get_policy(new_state)
    jobs = {*policy.get_initial_jobs(new_state), *policy.get_required_jobs(new_state)}
    change = Change([event], enqueued_jobs=sorted(jobs))
    if table is not None:
        change.blobs[TABLE_BLOB_NAME] = serialize_blob(table)
    return change


def describe_sessions(journal: Journal, session_ids: Iterable[str]) -> list[Session]:
    """Return the sessions for a listing, without the lists in their table summaries and studies.

    Deleted sessions are omitted. A session written by a newer version has only its id: omitting it
    would hide it from deletion, and drop it from a backup without an error.
    """
    sessions = []
    for session_id in session_ids:
        try:
            session = journal.load_state(session_id).build_session_message()
        except NotFoundError:
            continue
        except UnsupportedFormatError:
            session = Session(id=session_id)
        if session.table.columns:
            del session.table.columns[:], session.table.set_aside[:], session.table.scenarios[:]
        if session.HasField("study"):
            session.study.ClearField("cross_validation")
            session.study.ClearField("convergence")
        sessions.append(session)
    return sessions


def delete_session(journal: Journal, request: DeleteSessionRequest) -> None:
    """Delete the session with its tokens and uploads, also if this version cannot read it."""
    session_id = request.session_id
    receipt_name = "deleted-" + compute_digest(require_request_id(request), session_id)
    is_retry = journal.store.read_blob(UPLOAD_NAMESPACE, receipt_name) is not None
    try:
        with suppress(UnsupportedFormatError):
            journal.load_state(session_id)
    except NotFoundError:
        if is_retry:
            return
        raise
    # These come first, because only the session's own blobs identify them.
    revoke_session_tokens(journal, session_id)
    delete_uploads(journal, session_id)
    try:
        journal.store.write_blobs(UPLOAD_NAMESPACE, {receipt_name: Blob(b"", UPLOAD_TTL_SECONDS)})
    finally:  # A full store may reject the receipt, and deletion is what frees space.
        journal.store.delete_session(session_id)
        journal.evict_state(session_id)


def _copy_answers(journal: Journal, spec: Spec, table: Table | None) -> list[Answer]:
    """Return the answers of the session `preferences.answers_from`, with the outcomes shown."""
    source = journal.load_state(spec.preferences.answers_from)
    is_over_decisions = CompiledSpec.from_spec(spec).has_utility_over_decisions
    group = "variables" if is_over_decisions else "objectives"
    source_items = {(item.name, item.unit) for item in getattr(source.spec, group)}
    for item in getattr(spec, group):
        require_condition(
            (item.name, item.unit) in source_items,
            "preferences.answers_from",
            f"must name a session with the same {group}, but those of {source.id} do not include "
            f'"{item.name}" in the same unit',
        )
    has_same_rows = table == journal.read_message(source.id, TABLE_BLOB_NAME, Table)
    reviser, answers = OptionReviser(spec), []
    for answer in [*source.inherited_answers, *source.answers]:
        # Passing `spec` as the old spec marks no outcome as stale: these are other designs.
        revision = reviser.revise_options(answer.query.options, spec, is_table_new=False)
        if not has_same_rows:
            for option in revision.options:
                option.ClearField("row")
        if not revision.missing_names:
            answers.append(replace_options(answer, revision.options))
    return answers
