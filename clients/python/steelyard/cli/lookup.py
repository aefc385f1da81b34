"""Connecting to the service, and resolving a command's SESSION argument."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from steelyard.client import Client
    from steelyard.session import Session

INITIAL_RETRY_TIMEOUT = 4.0


def connect_client() -> "Client":
    """Return a client that fails fast if no service runs, but retries through a later restart."""
    from steelyard.client import Client

    client = Client()
    client.connection.initial_retry_timeout = INITIAL_RETRY_TIMEOUT
    return client


def resolve_session(reference: str, person: str = "", client: "Client | None" = None) -> "Session":
    """Return the session whose id is `reference`, or else the only one with that name."""
    return (client or connect_client()).get_session(reference).as_person(person)
