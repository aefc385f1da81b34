"""An API server and workers in the test's own process, and direct calls to them."""

import subprocess
import threading
import time
import urllib.error
import urllib.request
from contextlib import ExitStack, closing, contextmanager

import torch

from steelyard import Client
from steelyard.connection import create_duration, create_request_id
from steelyard.simulators.functions import FunctionEvaluator
from steelyard.v1 import service_pb2 as pb
from steelyard_service.runtime.api_server import run_api_server
from steelyard_service.runtime.config import ListenerConfig, StorageConfig
from steelyard_store.backends import open_store
from steelyard_store.jobs.queues import QUEUES_BY_ROLE
from steelyard_worker.runtime.resources import WorkerResources
from steelyard_worker.runtime.worker import Worker
from tests.helpers.problems import evaluate_quadratics
from tests.helpers.processes import DURABLE_REDIS_OPTIONS, RedisServer


class InProcessService(ExitStack):
    """A service whose workers are threads, so that it starts without importing torch again.

    `clock` replaces the clocks of the store and of the rate limiter. `listener_options` are fields
    of `ListenerConfig`.
    """

    def __init__(
        self,
        directory,
        backend="sqlite",
        worker_roles=tuple(QUEUES_BY_ROLE),
        redis_options=DURABLE_REDIS_OPTIONS,
        clock=None,
        **listener_options,
    ):
        super().__init__()
        directory.mkdir(exist_ok=True)
        self.directory = directory
        self.redis_server = redis_url = None
        if backend == "redis":
            self.redis_server = self.enter_context(RedisServer(directory, redis_options))
            redis_url = self.redis_server.url
        self.store = self.enter_context(closing(open_store(redis_url, directory, clock=clock)))
        self.api_server = self.enter_context(
            run_api_server(
                self.store,
                StorageConfig(directory, redis_url),
                ListenerConfig(**listener_options),
                clock or time.monotonic,
            )
        )
        for role in worker_roles:
            self.start_worker(role)
        self.owner_client = self.create_client(self.api_server.owner_token)

    def start_worker(self, role, device="cpu"):
        """Start a worker in a thread, and return it."""
        return self.enter_context(run_worker_thread(self.store, role, device))

    def create_client(self, secret, **client_options):
        """Return a client that does not retry failed calls."""
        client = Client(self.api_server.address, secret, patience=0, **client_options)
        return self.enter_context(client)

    def fetch_path(self, path, secret="", **options):
        return fetch_url(self.api_server.http_url + path, secret, **options)

    def read_stored_bytes(self):
        """Return the raw content of the store's files."""
        if self.redis_server is None:
            # Read in a subprocess: closing any descriptor of the database file would release this
            # process's POSIX locks on it.
            return subprocess.check_output(["cat", *self.directory.glob("steelyard.db*")])
        self.redis_server.connection.config_set("rdbcompression", "no")
        self.redis_server.connection.save()
        return (self.directory / "dump.rdb").read_bytes()


@contextmanager
def run_worker_thread(store, role, device="cpu"):
    """Yield a worker that serves in a thread, with all of its jobs on `device`."""
    worker = Worker(store, role, WorkerResources(torch.device(device), torch.device(device)))
    thread = threading.Thread(target=worker.serve_forever, daemon=True)
    thread.start()
    try:
        yield worker
    finally:
        worker.stop()
        thread.join()


def fetch_url(url, secret="", body=None, content_type="application/json", ssl_context=None):
    """Return the status code and the text of the response. With a `body`, the request is a POST."""
    headers = {"Authorization": f"Bearer {secret}", "Content-Type": content_type}
    request = urllib.request.Request(url, body, headers)
    try:
        response = urllib.request.urlopen(request, context=ssl_context)
    except urllib.error.HTTPError as error_response:
        response = error_response
    with response:
        return response.status, response.read().decode()


def call_rpc(client_or_session, method_name, request):
    return client_or_session.connection.call_rpc(method_name, request)


def lease_evaluation(session, lease_seconds=3600):
    request = pb.LeaseEvaluationsRequest(
        session_id=session.id,
        request_id=create_request_id(),
        duration=create_duration(lease_seconds),
    )
    [lease] = call_rpc(session, "LeaseEvaluations", request).leases
    return lease


def report_evaluation(session, lease):
    """Report the result of `evaluate_quadratics` for a lease, and return the session's progress."""
    request = FunctionEvaluator(evaluate_quadratics, session.decoder)(lease)
    request.session_id = session.id
    request.evaluation_id = lease.evaluation_id
    return call_rpc(session, "ReportEvaluation", request)
