"""Environment variables and defaults that clients and the service share."""

import os
from pathlib import Path

ADDRESS_VARIABLE = "STEELYARD_ADDRESS"
DATA_VARIABLE = "STEELYARD_DATA"
CA_VARIABLE = "STEELYARD_CA"
TOKEN_VARIABLE = "STEELYARD_TOKEN"
DEFAULT_PORT = 50051
TOKEN_FILE = "token"


def get_data_directory() -> Path:
    """Return `STEELYARD_DATA`, or else the platform's user data directory."""
    from platformdirs import user_data_path

    return Path(os.environ.get(DATA_VARIABLE) or user_data_path("steelyard", appauthor=False))


def get_default_address() -> str:
    """Return `STEELYARD_ADDRESS`, or else the default port on the loopback interface."""
    return os.environ.get(ADDRESS_VARIABLE) or f"127.0.0.1:{DEFAULT_PORT}"


def read_stored_token(data_directory: Path) -> str | None:
    """Return the owner token that a local service generated, or None if there is no token file."""
    path = data_directory / TOKEN_FILE
    return path.read_text(encoding="ascii").strip() if path.is_file() else None


def is_loopback(host: str) -> bool:
    """Return whether `host` is "localhost" or a loopback IP address, without a DNS lookup."""
    from ipaddress import ip_address

    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
