"""Handlers that change a session's spec, table or runs, and that list those changes."""

from collections.abc import Callable
from typing import Any

from steelyard.v1 import changes_pb2 as pb
from steelyard.v1.service_pb2 import UpdateSessionRequest
from steelyard.v1.session_pb2 import Session
from steelyard_service.rpc.context import CallContext
from steelyard_service.rpc.pagination import get_page
from steelyard_store.changes import forks, spec_updates
from steelyard_store.evaluations.listing import build_run_messages
from steelyard_store.evaluations.run_queue import add_live_progress
from steelyard_store.event_log.journal import Journal


def update_session(request: UpdateSessionRequest, context: CallContext) -> Session:
    return spec_updates.update_session(context.journal, request)


def update_spec(request: pb.UpdateSpecRequest, context: CallContext) -> pb.SessionChange:
    return spec_updates.update_spec(context.journal, request)


def replace_table(request: pb.ReplaceTableRequest, context: CallContext) -> pb.SessionChange:
    return spec_updates.replace_table(context.journal, request)


def fork_session(request: pb.ForkSessionRequest, context: CallContext) -> pb.SessionChange:
    return forks.fork_session(context.journal, request)


def list_history(request: pb.ListHistoryRequest, context: CallContext) -> pb.ListHistoryResponse:
    history = context.journal.load_state(request.session_id).history
    page, next_page_token = get_page(history, request)
    return pb.ListHistoryResponse(entries=page, next_page_token=next_page_token)


def create_runs_handler(
    change_runs: Callable[[Journal, Any], pb.RunsChange],
) -> Callable[[Any, CallContext], pb.RunsChange]:
    """Return the handler that calls `change_runs`, and adds what the log lacks to its reply."""

    def handle_request(request: Any, context: CallContext) -> pb.RunsChange:
        logged_reply = change_runs(context.journal, request)
        state = context.journal.load_state(request.session_id)
        runs = build_run_messages(state, logged_reply.runs)
        reply = pb.RunsChange(runs=runs, progress=logged_reply.progress)
        add_live_progress(context.journal, state, reply.progress)
        return reply

    return handle_request
