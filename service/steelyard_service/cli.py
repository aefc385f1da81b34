"""The `steelyard` command of the full package: the client's commands, and those that run a service.

Each command imports its own dependencies, so that the others start quickly.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from steelyard import environment
from steelyard.cli import app, options
from steelyard.cli import main as run_client_cli
from steelyard_service.runtime.config import (
    DEFAULT_RATE_LIMIT,
    ListenerConfig,
    LoggingConfig,
    StorageConfig,
    WorkerConfig,
)

if TYPE_CHECKING:
    from steelyard import Client

# The store's `QUEUES_BY_ROLE` has the same keys, but importing the store would slow down `--help`.
WORKER_ROLES = ("questions", "heavy")
MAX_PORT = 65535

Config = TypeVar("Config", StorageConfig, ListenerConfig, WorkerConfig, LoggingConfig)


def _create_environment_option(*names: str, **settings: Any) -> options.Decorator:
    """Return an option that an environment variable can set: STEELYARD_TLS_KEY for --tls-key."""
    variable = "STEELYARD_" + names[0].removeprefix("--").upper().replace("-", "_")
    return click.option(*names, envvar=variable, show_envvar=True, **settings)


def _create_choice_option(name: str, *choices: str, help: str = "") -> options.Decorator:
    """Return an environment option whose default is the first of `choices`."""
    settings = {"type": click.Choice(choices), "default": choices[0], "show_default": True}
    return _create_environment_option(name, help=help, **settings)


_create_path_option = partial(_create_environment_option, type=options.PATH)
_create_port_option = partial(options.create_int_option, minimum=0, maximum=MAX_PORT)

# Each option's parameter name is the name of a configuration field.
storage_options = options.combine_options(
    _create_path_option(
        "--data",
        "data_directory",
        default=environment.get_data_directory,
        help="The directory for the token and for SQLite.",
    ),
    _create_environment_option(
        "--redis",
        "redis_url",
        metavar="URL",
        help="Store sessions in this Redis. If the URL has a password, set the variable instead: "
        "other users can read a command line.",
    ),
    options.create_flag("--trust-redis", "Do not check that Redis is configured for durability."),
)
listener_options = options.combine_options(
    click.option("--host", default="127.0.0.1", show_default=True, help="The listen address."),
    _create_port_option("--port", default=environment.DEFAULT_PORT, help="The gRPC port."),
    _create_port_option("--http-port", help="The HTTP port. Default 8765, if it is free."),
    _create_path_option("--tls-cert", "tls_certificate", help="The certificate chain, in PEM."),
    _create_path_option("--tls-key", help="Its private key, in PEM."),
    options.create_flag("--behind-proxy", "A proxy terminates TLS, so any --host is allowed."),
    _create_environment_option("--public-url", default="", help="The HTTP port's external URL."),
    options.create_int_option(
        "--rate",
        "rate_limit",
        minimum=1,
        default=DEFAULT_RATE_LIMIT,
        help="Calls per second, for each token.",
    ),
)
worker_options = options.combine_options(
    _create_choice_option("--device", "auto", "cpu", "cuda", help="Where jobs run."),
    options.create_int_option("--concurrency", minimum=1, default=1, help="Processes per queue."),
)
logging_options = options.combine_options(
    _create_choice_option("--log-format", "text", "json"),
    _create_choice_option(
        "--log-level", "warning", "info", "error", help="With info, each call and job is logged."
    ),
)


@app.register_command("Run a service", "up")
@options.combine_options(storage_options, listener_options, worker_options, logging_options)
def run_up_command(device: str, concurrency: int, **option_values: Any) -> None:
    """Run the API server and its workers."""
    _serve_until_interrupted(WorkerConfig(WORKER_ROLES, device, concurrency), option_values)


@app.register_command("Run a service", "serve")
@options.combine_options(storage_options, listener_options, logging_options)
def run_serve_command(**option_values: Any) -> None:
    """Run only the API server."""
    _serve_until_interrupted(WorkerConfig(), option_values)


@app.register_command("Run a service", "worker")
@click.option("--queue", type=click.Choice(WORKER_ROLES), multiple=True, help="Default: all.")
@options.combine_options(storage_options, worker_options, logging_options)
def run_worker_command(queue: tuple[str, ...], **option_values: Any) -> None:
    """Run only workers."""
    from steelyard_service.runtime import lifecycle

    workers = _build_config(WorkerConfig, option_values | {"roles": queue or WORKER_ROLES})
    storage = _build_config(StorageConfig, option_values)
    logging = _build_config(LoggingConfig, option_values)
    with lifecycle.exit_on_interrupt(), lifecycle.run_workers(storage, workers, logging):
        print(f"Workers are ready for: {', '.join(workers.roles)}.", flush=True)
        lifecycle.wait_for_interrupt()


@app.register_command("Decide", "demo")
@options.terminal_option
def run_demo_command(terminal: bool) -> None:
    """Choose a building. Without a terminal, a simulated person answers."""
    from steelyard_service.demo import run_demo
    from steelyard_service.runtime.lifecycle import create_temporary_data_directory

    with (
        create_temporary_data_directory() as directory,
        start_temporary_service(directory) as client,
    ):
        run_demo(client, terminal)


def _build_config(config_type: type[Config], option_values: dict[str, Any]) -> Config:
    names = option_values.keys() & {field.name for field in fields(config_type)}
    return config_type(**{name: option_values[name] for name in names})


def _serve_until_interrupted(workers: WorkerConfig, option_values: dict[str, Any]) -> None:
    from steelyard_service.runtime import lifecycle

    storage = _build_config(StorageConfig, option_values)
    listener = _build_config(ListenerConfig, option_values)
    logging = _build_config(LoggingConfig, option_values)
    service = lifecycle.run_service(storage, listener, workers, logging)
    data_directory = storage.data_directory
    with lifecycle.exit_on_interrupt(), service as server:
        print(f"Steelyard is ready: gRPC on {server.address}, HTTP on {server.http_url}")
        print(f"Sessions are kept in {'Redis' if storage.redis_url else data_directory}.")
        if listener.port != environment.DEFAULT_PORT or listener.tls_certificate:
            print(f"Clients need {environment.ADDRESS_VARIABLE}={server.address}")
        if not os.environ.get(environment.TOKEN_VARIABLE):
            print(f"The token is in {data_directory / environment.TOKEN_FILE}")
            if data_directory != environment.get_data_directory():
                print(
                    f"Clients find it with {environment.DATA_VARIABLE}={data_directory.resolve()}"
                )
        print(end="", flush=True)
        lifecycle.wait_for_interrupt()


@contextmanager
def start_temporary_service(data_directory: Path) -> Iterator["Client"]:
    """Run a service for the duration of one command, and yield a client of it."""
    from steelyard import Client
    from steelyard_service.runtime.lifecycle import run_local_service

    with (
        run_local_service(data_directory, has_one_worker=True) as server,
        Client(server.address, server.owner_token) as client,
    ):
        yield client


def main() -> None:
    """The entry point of the `steelyard` command."""
    run_client_cli(start_temporary_service)
