"""What a handler receives besides its request."""

from collections.abc import Callable
from dataclasses import dataclass, field

from steelyard.v1.operations_pb2 import Token
from steelyard_store.event_log.journal import Journal


@dataclass(frozen=True)
class CallContext:
    """The context of an authorized call.

    `is_active` returns False once the client has disconnected or the server is shutting down.
    """

    journal: Journal
    token: Token
    secret: str = field(repr=False)
    public_url: str
    is_active: Callable[[], bool]
