"""Subprocesses for tests: Redis, the `steelyard` command and external tools, all on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
import redis

from steelyard import Client

REPOSITORY_ROOT = Path(__file__).parents[2]
STEELYARD_EXECUTABLE = str(Path(sys.executable).with_name("steelyard"))
BACKENDS = ("sqlite", "redis")
# Marks a test whose subject does not depend on the store.
sqlite_only = pytest.mark.parametrize("service_processes", ["sqlite"], indirect=True)
DURABLE_REDIS_OPTIONS = ("--appendonly", "yes", "--appendfsync", "always")
POLL_INTERVAL_SECONDS = 0.02


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, timeout=30):
    """Poll `condition` and return its first truthy result. Fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"The condition was not met within {timeout} s."
        time.sleep(POLL_INTERVAL_SECONDS)
    return result


def has_exited(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def kill_process(process):
    with suppress(psutil.NoSuchProcess):
        process.kill()
    process.wait()


def find_executable(name):
    """Return the path of a tool. A missing tool fails the test in CI, and skips it elsewhere."""
    directories = [REPOSITORY_ROOT / ".venv/tools/bin", Path(sys.executable).parent, "/usr/sbin"]
    path = shutil.which(name, path=os.pathsep.join([*map(str, directories), *os.get_exec_path()]))
    if path is None:
        end_test = pytest.fail if os.environ.get("CI") else pytest.skip
        end_test(f"{name} is not installed. Run .ci/install-tools.")
    return path


def run_command(*command, **options):
    """Return the standard output of a command, which must exit with status 0."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def run_cli(*arguments, stdin_text="", expected_status=0, environment=None):
    """Run `steelyard`. Return its standard output, or its standard error if it should fail."""
    result = subprocess.run(
        [STEELYARD_EXECUTABLE, *map(str, arguments)],
        input=stdin_text,
        capture_output=True,
        text=True,
        env=environment,
    )
    assert result.returncode == expected_status, result.stderr
    assert "Traceback" not in result.stderr
    return result.stdout if expected_status == 0 else result.stderr


class RedisServer:
    """A `redis-server` process. It keeps its port and its files across `kill` and `start`."""

    def __init__(self, directory, options=DURABLE_REDIS_OPTIONS, config_path=None):
        self.directory = directory
        self.config_path = config_path
        self.options = options
        self.port = find_free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.connection = redis.Redis.from_url(self.url)

    def start(self):
        command = ["redis-server", *filter(None, [self.config_path]), "--bind", "127.0.0.1"]
        command += ["--port", str(self.port), "--dir", self.directory, "--save", "", *self.options]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_until(self._responds_to_ping)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _responds_to_ping(self):
        with suppress(redis.RedisError):
            return self.connection.ping()
        return False

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


class ServiceProcesses(ExitStack):
    """Runs `steelyard` commands on one store and one pair of ports, and kills them on exit."""

    token = "a-token-for-tests"

    def __init__(self, directory, backend="sqlite"):
        super().__init__()
        self.directory = directory
        self.data_directory = directory / "data"
        self.grpc_port = find_free_port()
        self.http_port = find_free_port()
        self.address = f"127.0.0.1:{self.grpc_port}"
        self.http_url = f"http://127.0.0.1:{self.http_port}"
        self.redis_server, self.redis_url = None, ""
        if backend == "redis":
            self.redis_server = self.enter_context(RedisServer(directory))
            self.redis_url = self.redis_server.url

    @property
    def environment(self):
        inherited = {name: value for name, value in os.environ.items() if "STEELYARD" not in name}
        return inherited | {
            "STEELYARD_ADDRESS": self.address,
            "STEELYARD_DATA": str(self.data_directory),
            "STEELYARD_REDIS": self.redis_url,
            "STEELYARD_TOKEN": self.token,
            "COLUMNS": "160",
        }

    def spawn_command(self, *arguments, **popen_options):
        """Start `steelyard` in the background, and return its process immediately."""
        process = psutil.Popen(
            [STEELYARD_EXECUTABLE, *map(str, arguments)], env=self.environment, **popen_options
        )
        self.callback(kill_process, process)
        return process

    def start_command(self, command, *arguments, **popen_options):
        """Start `up`, `serve` or `worker`, and return its process once it reports readiness."""
        if command != "worker":
            arguments = ("--port", self.grpc_port, "--http-port", self.http_port, *arguments)
        process = self.spawn_command(
            command, *arguments, stdout=subprocess.PIPE, text=True, **popen_options
        )
        assert "ready" in process.stdout.readline()
        return process

    def create_client(self, **client_options):
        return Client(self.address, self.token, **client_options)

    def run_cli(self, *arguments, stdin_text="", expected_status=0):
        return run_cli(
            *arguments,
            stdin_text=stdin_text,
            expected_status=expected_status,
            environment=self.environment,
        )
