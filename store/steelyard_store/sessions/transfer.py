"""Exporting and importing a session as one file, which holds its event log and its table."""

import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain

from google.protobuf.message import DecodeError

from steelyard.errors import AlreadyExistsError, InvalidArgumentError, NotFoundError
from steelyard.v1.session_pb2 import Table
from steelyard_store import limits
from steelyard_store.backends.contract import (
    FORMAT_VERSION,
    Blob,
    StaleRevisionError,
    WriteBatch,
    check_format_version,
)
from steelyard_store.event_log.journal import SESSION_ID_PATTERN, Journal, compute_digest
from steelyard_store.event_log.state import SessionState
from steelyard_store.jobs.blobs import TABLE_BLOB_NAME
from steelyard_store.sessions.policies import get_policy, resolve_spec
from steelyard_store.v1.export_pb2 import Export
from steelyard_store.v1.log_pb2 import Event

HEADER_TEMPLATE = b"steelyard session, format %d\n"
HEADER_PATTERN = re.compile(HEADER_TEMPLATE.replace(b"%d", rb"(\d{1,9})"))
MAX_HEADER_BYTES = 40
DECOMPRESSION_STEP_BYTES = 2**20
MAX_EVENTS = 1_000_000
RECEIPT_TTL_SECONDS = 3600


def export_session(journal: Journal, session_id: str) -> bytes:
    """Return the session's file: a header line, then a gzipped `Export`."""
    while True:
        # Folding rejects a log that the header's format version would misdescribe.
        table_revision = journal.load_state(session_id).table_revision
        table = journal.store.read_blob(session_id, TABLE_BLOB_NAME) or b""
        events = journal.store.read_events(session_id, 0)
        if journal.load_state(session_id).table_revision == table_revision:
            break
    if not events:
        raise NotFoundError(f"Session {session_id} was deleted during the export.")
    content = Export(session_id=session_id, events=events, table=table).SerializeToString()
    return HEADER_TEMPLATE % FORMAT_VERSION + gzip.compress(content, compresslevel=3, mtime=0)


def import_session(journal: Journal, chunks: Iterable[bytes], request_id: str) -> SessionState:
    """Store the file's session under its own id, in one write, and return its state.

    Leases are not exported, so every open run is enqueued again.
    """
    content, state = _parse_file(journal, iter(chunks))
    receipt_name = f"imported/{compute_digest(request_id)}"
    jobs = get_policy(state).get_required_jobs(state)
    batch = WriteBatch(content.events, {receipt_name: Blob(b"", RECEIPT_TTL_SECONDS)}, jobs)
    if content.table:
        batch.blobs[TABLE_BLOB_NAME] = Blob(content.table)
    try:
        journal.store.commit_batch(state.id, 0, batch)
    except StaleRevisionError:
        if journal.store.read_blob(state.id, receipt_name) is None:
            message = f"Session {state.id} already exists. To replace it, delete it first."
            raise AlreadyExistsError(message) from None
    for job in jobs:
        journal.on_job_enqueued(job)
    return state


def _parse_file(journal: Journal, chunks: Iterator[bytes]) -> tuple[Export, SessionState]:
    prefix = b""
    for chunk in chunks:
        prefix += chunk
        if len(prefix) >= MAX_HEADER_BYTES:
            break
    header = HEADER_PATTERN.match(prefix)
    if header is None:
        raise InvalidArgumentError("That is not a session's file. `steelyard export` writes one.")
    check_format_version(int(header[1]), "The file")
    try:
        compressed_chunks = chain([prefix[header.end() :]], chunks)
        content = Export.FromString(_decompress_chunks(journal, compressed_chunks))
        return content, _fold_export(content)
    except (zlib.error, DecodeError, LookupError, StopIteration, ValueError) as error:
        message = "The file is damaged or truncated. Nothing was imported; export it again."
        raise InvalidArgumentError(message) from error


def _decompress_chunks(journal: Journal, chunks: Iterable[bytes]) -> bytes:
    """Decompress in bounded steps, so that the quota stops a decompression bomb."""
    decompressor = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
    content = io.BytesIO()
    for chunk in chunks:
        while content.write(decompressor.decompress(chunk, DECOMPRESSION_STEP_BYTES)):
            journal.check_quota(content.tell())
            chunk = decompressor.unconsumed_tail
        if decompressor.unused_data:
            raise ValueError("Data follows the gzip stream.")
    # zlib verifies the checksum and the length only at the end of the stream.
    if not decompressor.eof:
        raise ValueError("The gzip stream is truncated.")
    return content.getvalue()


def _fold_export(content: Export) -> SessionState:
    limits.check_session_limit(len(content.events), MAX_EVENTS, "events")
    if not SESSION_ID_PATTERN.fullmatch(content.session_id):
        raise ValueError("The session id is malformed.")
    if not Event.FromString(content.events[0]).HasField("created"):
        raise ValueError("The first event does not create a session.")
    state = SessionState(content.session_id).with_serialized_events(content.events)
    if bool(content.table) != get_policy(state).has_table:
        raise ValueError("The presence of the table contradicts the log.")
    resolve_spec(state.spec, Table.FromString(content.table) if content.table else None)
    return state
