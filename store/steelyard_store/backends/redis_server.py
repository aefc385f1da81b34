"""Connecting to a Redis server, and checking that it can serve as the store."""

import logging
from contextlib import suppress
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from steelyard.errors import FailedPreconditionError
from steelyard_store.backends.redis_url import RedisEndpoint

logger = logging.getLogger(__name__)

SOCKET_TIMEOUT_SECONDS = 5
SENTINEL_TIMEOUT_SECONDS = 1
MAX_CONNECTIONS = 2048
REQUIRED_ACL = "~steelyard:* &steelyard:* +@all -@dangerous +info"


def create_client(endpoint: RedisEndpoint) -> redis.Redis:
    """Return a client of the primary. It connects when it is first used."""
    arguments: dict[str, Any] = {
        # A write that timed out may have been applied: only the caller can safely retry.
        "retry": Retry(NoBackoff(), 0),
        "socket_timeout": SOCKET_TIMEOUT_SECONDS,
        "socket_connect_timeout": SOCKET_TIMEOUT_SECONDS,
        "max_connections": MAX_CONNECTIONS,
        "db": endpoint.database,
        **endpoint.credentials,
        **endpoint.tls_arguments,
        **endpoint.tuning_options,
    }
    if endpoint.service_name is None:
        return redis.Redis(*endpoint.addresses[0], **arguments)
    sentinel_arguments = get_sentinel_arguments(endpoint)
    sentinel: Any = redis.Sentinel(endpoint.addresses, sentinel_kwargs=sentinel_arguments)
    client: redis.Redis = sentinel.master_for(endpoint.service_name, **arguments)
    return client


def get_sentinel_arguments(endpoint: RedisEndpoint) -> dict[str, Any]:
    """Return the arguments of a Sentinel's client, which fails over quickly to the next one."""
    return {
        "retry": Retry(NoBackoff(), 0),
        "socket_timeout": SENTINEL_TIMEOUT_SECONDS,
        "socket_connect_timeout": SENTINEL_TIMEOUT_SECONDS,
        **endpoint.sentinel_credentials,
        **endpoint.tls_arguments,
    }


def read_server_info(client: redis.Redis, *sections: str) -> dict[str, Any]:
    """Return the fields of INFO, or none if the ACL forbids it."""
    with suppress(redis.exceptions.NoPermissionError):
        return dict(client.info(*sections))
    return {}


def check_topology(client: redis.Redis) -> None:
    """Raise `FailedPreconditionError` unless the server is a standalone primary."""
    server_info = read_server_info(client)
    mode = server_info.get("redis_mode", server_info.get("server_mode"))
    if mode == "cluster":
        raise FailedPreconditionError(
            "This Redis is a Cluster node, and Steelyard's scripts need all keys on one server. "
            "Use a standalone Redis, with Sentinel for failover."
        )
    if mode == "sentinel":
        raise FailedPreconditionError(
            "This server is a Sentinel. Write its URL as redis+sentinel://HOST:PORT/SERVICE."
        )
    if server_info.get("role") == "slave":
        raise FailedPreconditionError(
            "This Redis is a read-only replica. Give the primary's URL, or a redis+sentinel:// URL."
        )


def check_durability(client: redis.Redis) -> None:
    """Raise `FailedPreconditionError` if the server could lose acknowledged writes."""
    # INFO is used because managed services block CONFIG.
    server_info = read_server_info(client)
    if not server_info:
        raise FailedPreconditionError(
            "The Redis user may not run INFO, which shows whether Redis is durable. Add +info to "
            "its ACL, or pass --trust-redis."
        )
    missing_settings = []
    if not server_info.get("aof_enabled"):
        missing_settings.append("`appendonly yes`")
    if server_info.get("maxmemory_policy") != "noeviction":
        missing_settings.append("`maxmemory-policy noeviction`")
    if missing_settings:
        raise FailedPreconditionError(
            f"This Redis would lose answers. Set {' and '.join(missing_settings)} in its "
            "configuration, or pass --trust-redis if it is made durable in another way."
        )
    with suppress(redis.RedisError):
        if client.config_get("appendfsync").get("appendfsync") != "always":
            logger.warning("Without `appendfsync always`, Redis can lose its last two seconds.")


def check_permissions(denied_commands: list[str]) -> None:
    """Raise if the ACL denies a command of the scripts, which could then stop half applied."""
    if required_commands := [command for command in denied_commands if command != "PUBLISH"]:
        raise FailedPreconditionError(
            f"The Redis user may not run {', '.join(required_commands)} on Steelyard's keys. "
            f"Its ACL must allow: {REQUIRED_ACL}"
        )
    if denied_commands:
        logger.warning(
            "The Redis user may not publish, so results arrive up to 0.5 s late. Add &steelyard:* "
            "to its ACL."
        )
