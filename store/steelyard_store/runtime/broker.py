"""The Celery configuration shared by API servers and workers.

A Celery message only notifies a worker role that jobs are claimable; the store is the source of
truth. Idle workers also poll it, so a lost message costs only time, and a duplicate finds no job.
"""

import os
from typing import Any
from urllib.parse import quote

from celery import Celery

from steelyard_store.backends.redis_server import get_sentinel_arguments
from steelyard_store.backends.redis_url import RedisEndpoint

TASK_NAME = "steelyard.work"
# With this prefix, an ACL of `~steelyard:*` covers Celery's keys too.
KEY_PREFIX = "steelyard:celery:"


def get_celery_queue_name(role: str) -> str:
    """Return the Celery queue that carries the notifications for a worker role."""
    return f"steelyard.{role}"


def create_celery_app(redis_url: str) -> Celery:
    """Return a Celery application with the broker at `redis_url` and no result backend."""
    # Variables such as CELERY_BROKER_URL belong to other applications, and override any setting.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    endpoint = RedisEndpoint.from_url(redis_url)
    transport_options: dict[str, Any] = {
        # With emulation an acknowledgment is a write. If that write fails, the worker's only
        # prefetch slot stays occupied, and it never receives another notification.
        "ack_emulation": False,
        "global_keyprefix": KEY_PREFIX,
        "socket_timeout": 5,
        "socket_connect_timeout": 2,
        "socket_keepalive": True,
        "max_retries": 0,
    }
    if endpoint.service_name is not None:
        transport_options["master_name"] = endpoint.service_name
        transport_options["sentinel_kwargs"] = get_sentinel_arguments(endpoint)
    app = Celery("steelyard", broker=_format_broker_url(endpoint), set_as_current=False)
    app.conf.update(
        broker_use_ssl=endpoint.tls_options,
        accept_content=["json"],
        task_ignore_result=True,
        task_publish_retry=False,
        broker_transport_options=transport_options,
    )
    return app


def _format_broker_url(endpoint: RedisEndpoint) -> str:
    """Return the URL in Celery's dialect, which reads no database or password from the query."""
    scheme = "redis" if endpoint.service_name is None else "sentinel"
    username, password = (
        quote(endpoint.credentials.get(name, ""), safe="") for name in ("username", "password")
    )
    user_info = f"{username}:{password}@" if endpoint.credentials else ""
    return ";".join(
        f"{scheme}://{user_info}{f'[{host}]' if ':' in host else host}:{port}/{endpoint.database}"
        for host, port in endpoint.addresses
    )
