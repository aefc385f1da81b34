"""The SDK's entry point: connecting to a service, and managing its sessions and tokens."""

import hashlib
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from steelyard import environment, transfer
from steelyard.connection import PAGE_SIZE, create_request_id, iterate_pages
from steelyard.decoding import decode_session_change
from steelyard.errors import InvalidArgumentError, NotFoundError, PermissionDeniedError
from steelyard.grpc_connection import DEFAULT_RETRY_TIMEOUT, GrpcConnection
from steelyard.session import Session
from steelyard.specs import SpecSource, read_spec
from steelyard.types import FilePath
from steelyard.uploads import TableSource, upload_design_table
from steelyard.v1 import changes_pb2, operations_pb2
from steelyard.v1 import service_pb2 as pb
from steelyard.v1.operations_pb2 import Token


class Client:
    """A thread-safe connection to a service.

    `address` defaults to `STEELYARD_ADDRESS`, then to the default port on loopback. `token`
    defaults to `STEELYARD_TOKEN`, then, for a loopback address, to the token file in the data
    directory. `patience` is the retry timeout: the seconds for which a call is retried while the
    service or its workers are unavailable.

    A remote address uses TLS and a loopback address does not; the scheme `grpcs://` or `grpc://`
    overrides that. `ca`, or `STEELYARD_CA`, is the PEM file of a private certificate authority.
    """

    def __init__(
        self,
        address: str | None = None,
        token: str | None = None,
        *,
        patience: float = DEFAULT_RETRY_TIMEOUT,
        ca: FilePath | None = None,
    ) -> None:
        address = address or environment.get_default_address()
        self.connection = GrpcConnection(address, token, patience, Path(ca) if ca else None)
        self._exit_stack = ExitStack()
        self._exit_stack.callback(self.connection.channel.close)

    def create_session(
        self, spec: SpecSource, table: "TableSource | None" = None, *, resume: bool = False
    ) -> Session:
        """Create a session, and return it.

        `spec` is a dict, or a YAML or JSON file. `table` is a DataFrame, or a CSV, TSV or xlsx
        file. With `resume`, the same spec and table return the existing session.
        """
        request = pb.CreateSessionRequest(spec=read_spec(spec))
        request.table_id = upload_design_table(self.connection, table, request.spec)
        content_hash = hashlib.sha256(request.SerializeToString(deterministic=True)).hexdigest()
        request.request_id = content_hash if resume else create_request_id()
        session = Session(self.connection, self.connection.call_rpc("CreateSession", request))
        # A repeated request returns the original response, which may be stale by now.
        return session.refresh() if resume else session

    def create_pymoo_session(self, /, problem: Any, **spec: Any) -> Session:
        """Return a session over a pymoo `Problem`, which this client evaluates until it closes.

        The variables are x1, x2, ... and the objectives f1, f2, ...; `spec` adds other fields.
        """
        from steelyard.simulators import pymoo_problems

        session = self.create_session(pymoo_problems.build_spec(problem) | spec)
        simulate = pymoo_problems.create_simulator(problem)
        self._exit_stack.enter_context(session.simulating(simulate, vectorised=True))
        return session

    def fork_session(
        self, session_id: str, spec: "SpecSource | None" = None, table: "TableSource | None" = None
    ) -> Session:
        """Return a new session with the answers and runs of another, but no tokens or leases.

        `spec` and `table` default to the original's. The fork's `last_change` says which answers
        and runs still apply.
        """
        original = self.get_session(session_id)
        request = changes_pb2.ForkSessionRequest(
            session_id=original.id,
            request_id=create_request_id(),
            spec=None if spec is None else read_spec(spec),
        )
        table_spec = original.message.spec if spec is None else request.spec
        request.table_id = upload_design_table(self.connection, table, table_spec)
        response = self.connection.call_rpc("ForkSession", request)
        fork = Session(self.connection, response.session)
        fork.last_change = decode_session_change(response)
        return fork

    def get_session(self, session_id: str) -> Session:
        """Return the session with this id, or else the only one with this name."""
        request = pb.GetSessionRequest(session_id=session_id)
        try:
            return Session(self.connection, self.connection.call_rpc("GetSession", request))
        except (NotFoundError, PermissionDeniedError):
            matches = self._find_sessions_by_name(session_id)
            if not matches:
                raise
        if len(matches) > 1:
            ids = ", ".join(session.id for session in matches)
            raise InvalidArgumentError(
                f'Several sessions are called "{session_id}". Give an id: {ids}.'
            )
        return matches[0].refresh()

    def list_sessions(self) -> list[Session]:
        """Return all sessions that the token can access, oldest first."""
        request = pb.ListSessionsRequest(page_size=PAGE_SIZE)
        pages = iterate_pages(self.connection, "ListSessions", request)
        sessions = [Session(self.connection, item) for page in pages for item in page.sessions]
        return sorted(sessions, key=lambda session: session.created)

    def export_session(self, session_id: str, path: FilePath) -> None:
        """Write a session to a file, with its spec, table, queries, answers and runs."""
        transfer.export_session_file(self.connection, session_id, Path(path))

    def import_session(self, path: FilePath) -> Session:
        """Import an exported session, and return it. It keeps its id, which must be unused."""
        return Session(self.connection, transfer.import_session_file(self.connection, Path(path)))

    def back_up(self, path: FilePath) -> int:
        """Write every session to one file, and return their count. Tokens are not included."""
        session_ids = [session.id for session in self.list_sessions()]
        return transfer.write_backup(self.connection, session_ids, Path(path))

    def restore(self, path: FilePath) -> transfer.RestoreResult:
        """Import the sessions of a backup. Existing sessions are kept unchanged."""
        return transfer.restore_backup(self.connection, Path(path))

    def create_token(self, role: str, sessions: Iterable[str] = (), person: str = "") -> Token:
        """Return a new token. Only this response has its `secret` and its `link` to the page.

        `role` is "owner", "decision_maker", "simulator" or "metrics". `sessions` restricts the
        token to these session ids; by default it can access all.
        """
        session_ids = [sessions] if isinstance(sessions, str) else sessions
        request = operations_pb2.CreateTokenRequest(
            request_id=create_request_id(),
            token=Token(role=role, session_ids=session_ids, person=person),
        )
        token: Token = self.connection.call_rpc("CreateToken", request)
        return token

    def list_tokens(self, session: str = "") -> list[Token]:
        """Return all tokens, or those whose scope lists the id `session`, oldest first."""
        request = operations_pb2.ListTokensRequest(page_size=PAGE_SIZE, session_id=session)
        pages = iterate_pages(self.connection, "ListTokens", request)
        tokens = [token for page in pages for token in page.tokens]
        return sorted(tokens, key=lambda token: token.create_time.ToNanoseconds())

    def revoke_token(self, token_id: str) -> None:
        """Revoke a token, with effect from its next call."""
        request_id = create_request_id()
        request = operations_pb2.RevokeTokenRequest(request_id=request_id, token_id=token_id)
        self.connection.call_rpc("RevokeToken", request)

    def close(self) -> None:
        """Stop the simulators of `create_pymoo_session`, and close the channel."""
        self._exit_stack.close()

    def _find_sessions_by_name(self, name: str) -> list[Session]:
        try:
            return [session for session in self.list_sessions() if name and session.name == name]
        except PermissionDeniedError:
            return []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
