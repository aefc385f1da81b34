"""Forking a session: the state that an update would give it becomes a new session's first event."""

from steelyard.v1.changes_pb2 import ForkSessionRequest, SessionChange
from steelyard.v1.evaluation_pb2 import Evaluation
from steelyard.v1.session_pb2 import Table
from steelyard_store.backends.contract import FORMAT_VERSION
from steelyard_store.changes.spec_updates import build_update_event
from steelyard_store.evaluations.run_queue import is_run_obsolete, withdraw_run
from steelyard_store.event_log.journal import Change, Journal
from steelyard_store.event_log.state import SessionState
from steelyard_store.jobs.blobs import TABLE_BLOB_NAME
from steelyard_store.sessions.lifecycle import build_creation_change, derive_session_id
from steelyard_store.sessions.policies import get_policy
from steelyard_store.sessions.uploads import load_upload
from steelyard_store.v1.log_pb2 import Created, Event, Forked


def fork_session(journal: Journal, request: ForkSessionRequest) -> SessionChange:
    """Create a session with the answers, runs and archive of another, which stays unchanged."""

    def build_change(state: SessionState) -> Change:
        source = journal.load_state(request.session_id)
        if request.table_id:
            table: Table | None = load_upload(journal, request.table_id)
        else:
            table = journal.read_message(source.id, TABLE_BLOB_NAME, Table)
        spec = request.spec if request.HasField("spec") else source.spec
        update_event = build_update_event(journal, source, spec, table)
        snapshot = source.with_event(update_event)
        created = Created(
            format=FORMAT_VERSION,
            spec=snapshot.spec,
            table=snapshot.table_summary,
            inherited=[*snapshot.inherited_answers, *snapshot.answers],
            forked=_copy_evaluations(snapshot),
        )
        created.forked.summary.CopyFrom(update_event.updated.summary)
        description = f"Forked from session {source.id}. {update_event.description}"
        return build_creation_change(state, Event(created=created, description=description), table)

    session_id = derive_session_id(request)
    return journal.commit_idempotent(
        session_id, request, build_change, SessionChange, allow_new=True
    )


def _copy_evaluations(snapshot: SessionState) -> Forked:
    def copy_run(run: Evaluation) -> Evaluation:
        is_obsolete = run.state == Evaluation.STATE_OPEN and is_run_obsolete(snapshot, run)
        return withdraw_run(run) if is_obsolete else run

    return Forked(
        runs=map(copy_run, snapshot.evaluations.values()),
        proposed_run_ids=list(snapshot.proposal_revisions),
        extra_run_ids=sorted(snapshot.extra_run_ids),
        included_run_ids=sorted(snapshot.included_run_ids),
        model_tag=snapshot.model_tag,
        explored=snapshot.explored,
        added_designs=snapshot.added_designs.values(),
        needs_search=get_policy(snapshot).needs_initial_search(snapshot),
    )
