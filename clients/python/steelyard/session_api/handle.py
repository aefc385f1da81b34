"""A session's identity, and its snapshot."""

from datetime import UTC, datetime
from typing import Any, Self

from steelyard import types
from steelyard.connection import Connection, create_request_id
from steelyard.decoding import MessageDecoder, decode_progress
from steelyard.session_kind import SessionKind
from steelyard.specs import message_to_dict
from steelyard.v1 import service_pb2 as pb
from steelyard.v1 import session_pb2


class SessionHandle:
    """The state that all methods of a `Session` share."""

    def __init__(
        self, connection: Connection, message: session_pb2.Session, person: str = ""
    ) -> None:
        self.connection, self.person = connection, person
        self.id = message.id
        self.finished = ""
        """The reason why `next_query` last returned None."""
        self.last_change: types.SessionChange | None = None
        """What the latest fork, `update_spec` or `replace_table` of this handle kept."""
        self._set_snapshot(message)

    @property
    def name(self) -> str:
        """The `name` of the spec."""
        return self.message.spec.name

    @property
    def spec(self) -> dict[str, Any]:
        """The spec as a dict, with the units that the service read from the table."""
        return message_to_dict(self.message.spec)

    @property
    def created(self) -> datetime:
        """The creation time, in UTC."""
        return self.message.create_time.ToDatetime(UTC)

    @property
    def set_aside(self) -> dict[int, str]:
        """The reason why each unused table row was rejected, by row number. At most 1,000."""
        return {item.row: item.reason for item in self.message.table.set_aside}

    @property
    def numeric_inputs(self) -> list[str]:
        """The names of the variables that have a range, and no `choices` or `active_if`."""
        variables = self.message.spec.variables
        return [item.name for item in variables if not (item.choices or item.active_if)]

    def refresh(self) -> Self:
        """Reload the snapshot from the service, and return this session."""
        request = pb.GetSessionRequest(session_id=self.id)
        self._set_snapshot(self.connection.call_rpc("GetSession", request))
        return self

    def as_person(self, person: str) -> Self:
        """Return a handle on the same session with the queries, answers and menu of `person`."""
        return type(self)(self.connection, self.message, person)

    def progress(self) -> types.Progress:
        """Refresh the snapshot, and return the simulator's evaluation counts."""
        return decode_progress(self.refresh().message.progress)

    def delete(self) -> None:
        """Delete the session permanently, with its answers and runs."""
        self._call_once("DeleteSession", pb.DeleteSessionRequest())

    def __repr__(self) -> str:
        return f"<Session {self.id} {self.name!r}>"

    def _call_once(self, method_name: str, request: Any) -> Any:
        """Call a mutating RPC of this session, with an idempotency key that all retries share."""
        request.session_id, request.request_id = self.id, create_request_id()
        return self.connection.call_rpc(method_name, request)

    def _set_snapshot(self, message: session_pb2.Session) -> None:
        self.message, self.decoder = message, MessageDecoder(message)
        self.kind = SessionKind.from_session(message)
