"""Export and import of sessions. A backup is a zip archive with one export per session."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile

from steelyard.atomic_file import write_atomically
from steelyard.connection import Connection, create_request_id
from steelyard.errors import AlreadyExistsError, InvalidArgumentError, NotFoundError
from steelyard.v1.operations_pb2 import ExportSessionRequest, ImportSessionRequest
from steelyard.v1.session_pb2 import Session

CHUNK_BYTES = 2**20
EXPORT_SUFFIX = ".steelyard"


class RestoreResult(NamedTuple):
    """The ids of the sessions that were `imported`, and of existing ones that were `kept`."""

    imported: list[str]
    kept: list[str]


def export_session_file(connection: Connection, session_id: str, path: Path) -> None:
    """Write the export of one session to `path`."""
    content = _download_export(connection, session_id)
    with _convert_file_errors(path), write_atomically(path) as file:
        file.write(content)


def import_session_file(connection: Connection, path: Path) -> Session:
    """Import the export at `path`, and return the new session's message."""
    with _convert_file_errors(path):
        content = path.read_bytes()
    return import_session_bytes(connection, content)


def import_session_bytes(connection: Connection, content: bytes) -> Session:
    """Import the content of an export file, and return the new session's message."""
    request_id = create_request_id()

    def iterate_requests() -> Iterator[ImportSessionRequest]:
        yield ImportSessionRequest(request_id=request_id)
        for start in range(0, len(content), CHUNK_BYTES):
            yield ImportSessionRequest(piece=content[start : start + CHUNK_BYTES])

    session: Session = connection.call_rpc("ImportSession", iterate_requests)
    return session


def write_backup(connection: Connection, session_ids: list[str], path: Path) -> int:
    """Write a backup of these sessions to `path`, and return how many it contains."""
    with _convert_file_errors(path), write_atomically(path) as file, ZipFile(file, "w") as archive:
        for session_id in session_ids:
            with suppress(NotFoundError):  # The session was deleted after it was listed.
                content = _download_export(connection, session_id)
                archive.writestr(session_id + EXPORT_SUFFIX, content)
        return len(archive.filelist)


def restore_backup(connection: Connection, path: Path) -> RestoreResult:
    """Import each session of the backup at `path` that does not exist yet."""
    result = RestoreResult(imported=[], kept=[])
    with _convert_file_errors(path), ZipFile(path) as archive:
        for name in archive.namelist():
            try:
                result.imported.append(import_session_bytes(connection, archive.read(name)).id)
            except AlreadyExistsError:
                result.kept.append(name.removesuffix(EXPORT_SUFFIX))
    return result


def _download_export(connection: Connection, session_id: str) -> bytes:
    responses = connection.call_rpc("ExportSession", ExportSessionRequest(session_id=session_id))
    return b"".join(response.piece for response in responses)


@contextmanager
def _convert_file_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidArgumentError(f"Cannot use {path}: {error.strerror}.") from error
    except (BadZipFile, zlib.error) as error:
        raise InvalidArgumentError(f"{path} is not a backup, or it is damaged: {error}") from error
