"""Celery messages that notify workers of due jobs."""

import logging
import threading
import time
from contextlib import suppress
from queue import Full, Queue
from typing import Any

from steelyard_store.runtime import broker

logger = logging.getLogger(__name__)

MAX_UNSENT_NOTIFICATIONS = 64
# Messages do not expire, because Celery compares their expiry with another machine's clock. So a
# queue that no worker consumes is emptied when it exceeds this length.
MAX_QUEUED_NOTIFICATIONS = 1000
LENGTH_CHECK_INTERVAL = 100
RECONNECT_DELAY_SECONDS = 0.5


class WorkerNotifier:
    """Sends from a background thread, so that the broker can neither delay nor fail a call."""

    def __init__(self, redis_url: str) -> None:
        self._celery_app = broker.create_celery_app(redis_url)
        self._unsent_roles: Queue[str] = Queue(MAX_UNSENT_NOTIFICATIONS)
        self._stop_event = threading.Event()
        threading.Thread(target=self._send_until_stopped, name="notifier", daemon=True).start()

    def notify_role(self, role: str | None) -> None:
        """Notify one worker of `role`. None stands for simulators, which are not notified."""
        if role is not None:
            with suppress(Full):
                self._unsent_roles.put_nowait(role)

    def stop_thread(self) -> None:
        """Close the connection to the broker. Unsent notifications are discarded."""
        self._stop_event.set()
        self.notify_role("")  # Wakes the thread.

    def _send_until_stopped(self) -> None:
        while not self._stop_event.is_set():
            try:
                self._send_on_new_connection()
            except Exception as error:
                logger.warning("Cannot send a notification to the workers: %s", error)
                time.sleep(RECONNECT_DELAY_SECONDS)

    def _send_on_new_connection(self) -> None:
        """Send until an error. The connection is not pooled, since it may lead to a replica."""
        sent_counts: dict[str, int] = {}
        with self._celery_app.connection_for_write() as connection:
            producer = self._celery_app.amqp.Producer(connection, auto_declare=False)
            while (role := self._unsent_roles.get()) and not self._stop_event.is_set():
                queue = broker.get_celery_queue_name(role)
                sent_count = sent_counts[role] = sent_counts.get(role, 0) + 1
                if sent_count % LENGTH_CHECK_INTERVAL == 0:
                    channel: Any = connection.default_channel
                    if channel.queue_declare(queue).message_count > MAX_QUEUED_NOTIFICATIONS:
                        channel.queue_purge(queue)
                self._celery_app.send_task(broker.TASK_NAME, queue=queue, producer=producer)
