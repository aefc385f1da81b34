"""Telling a failure of an HTTP proxy from a failure of the service."""

import os
import re

# gRPC tunnels through the proxy that the first of these names. It reads only lowercase names.
PROXY_VARIABLES = ("grpc_proxy", "https_proxy", "http_proxy")
NO_PROXY_VARIABLES = ("no_grpc_proxy", "no_proxy")


def describe_proxy_failure(target: str, details: str) -> str | None:
    """Return the message for a failure to connect to `target`, if gRPC uses a proxy for it.

    `target` is HOST:PORT, and `details` is the text of gRPC's status.
    """
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    host = target.rpartition(":")[0] or target
    variable = next((name for name in PROXY_VARIABLES if name in os.environ), None)
    if variable is None or not os.environ[variable]:
        return None
    no_proxy_variable = next(
        (name for name in NO_PROXY_VARIABLES if name in os.environ), "no_proxy"
    )
    if status := re.search(r"HTTP proxy returned response code (\d+)", details):
        cause = f"refused the connection to {target} with HTTP status {status[1]}"
    elif proxy_bypass_environment(host, {"no": os.environ.get(no_proxy_variable, "")}):
        return None
    else:
        cause = f"is unreachable, or gave no connection to {target}"
    # The proxy's URL is left out, because it may hold a password.
    return (
        f"The proxy in {variable} {cause}. Check that the proxy allows that host and port, or add "
        f"{host} to {no_proxy_variable} to connect directly."
    )
