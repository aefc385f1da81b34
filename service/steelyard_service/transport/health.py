"""The health and readiness check of both transports."""

from steelyard.errors import UnavailableError
from steelyard_service.rpc.dispatcher import Dispatcher
from steelyard_store.jobs.queues import QUESTIONS_ROLE


def get_health_error(dispatcher: Dispatcher, requires_worker: bool) -> str | None:
    """Return why the check fails, or None. The readiness check sets `requires_worker`."""
    if dispatcher.shutdown_event.is_set():
        return "the API server is shutting down"
    try:
        worker_count = dispatcher.journal.store.count_live_workers(QUESTIONS_ROLE)
    except UnavailableError:
        return "the store cannot be reached"
    if requires_worker and worker_count == 0:
        return "no worker is alive for questions"
    return None
