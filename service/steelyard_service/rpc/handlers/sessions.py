"""Handlers for table uploads and the lifecycle of sessions."""

from collections.abc import Iterator
from itertools import chain

from google.protobuf.empty_pb2 import Empty

from steelyard.v1 import service_pb2 as pb
from steelyard.v1.operations_pb2 import (
    ExportSessionRequest,
    ExportSessionResponse,
    ImportSessionRequest,
)
from steelyard.v1.session_pb2 import Session
from steelyard_service.auth.privacy import redact_session
from steelyard_service.rpc.context import CallContext
from steelyard_service.rpc.pagination import get_page_size
from steelyard_store.auth.tokens import can_access_session
from steelyard_store.evaluations.run_queue import add_live_progress
from steelyard_store.event_log.journal import require_request_id
from steelyard_store.sessions import lifecycle, transfer, uploads


def upload_table(
    requests: Iterator[pb.UploadTableRequest], context: CallContext
) -> pb.UploadTableResponse:
    chunks = (request.piece for request in requests)
    return pb.UploadTableResponse(
        table_id=uploads.store_upload(context.journal, chunks, context.token)
    )


def create_session(request: pb.CreateSessionRequest, context: CallContext) -> Session:
    return lifecycle.create_session(context.journal, request)


def get_session(request: pb.GetSessionRequest, context: CallContext) -> Session:
    state = context.journal.load_state(request.session_id)
    session = state.build_session_message()
    if session.HasField("progress"):
        add_live_progress(context.journal, state, session.progress)
    return redact_session(context.token, session)


def list_sessions(request: pb.ListSessionsRequest, context: CallContext) -> pb.ListSessionsResponse:
    """List the sessions that the token can access. A page token is the previous page's last id."""
    journal, token = context.journal, context.token
    page_size = get_page_size(request)
    if token.session_ids:
        session_ids = [
            session_id
            for session_id in token.session_ids
            if session_id > request.page_token and can_access_session(journal, token, session_id)
        ]
    else:
        session_ids = journal.store.list_session_ids(request.page_token, page_size + 1)
    sessions = lifecycle.describe_sessions(journal, session_ids[:page_size])
    return pb.ListSessionsResponse(
        sessions=[redact_session(token, session) for session in sessions],
        next_page_token=session_ids[page_size - 1] if len(session_ids) > page_size else "",
    )


def delete_session(request: pb.DeleteSessionRequest, context: CallContext) -> Empty:
    lifecycle.delete_session(context.journal, request)
    return Empty()


def export_session(request: ExportSessionRequest, context: CallContext) -> ExportSessionResponse:
    """Return the whole file in one message, which the gRPC transport splits into chunks."""
    return ExportSessionResponse(piece=transfer.export_session(context.journal, request.session_id))


def import_session(requests: Iterator[ImportSessionRequest], context: CallContext) -> Session:
    first_request = next(requests, ImportSessionRequest())
    chunks = (request.piece for request in chain([first_request], requests))
    state = transfer.import_session(context.journal, chunks, require_request_id(first_request))
    return state.build_session_message()
