"""Two API servers and two `steelyard worker` commands on Redis with a replica and a Sentinel."""

import subprocess
from pathlib import Path

import psutil

from tests.helpers.processes import ServiceProcesses, find_free_port
from tests.helpers.replicated_redis import ReplicatedRedis

REPLICA_COUNT = 2
# The Sentinel must react only to the failover fault, and not to a suspended or restarted Redis.
IDLE_DOWN_AFTER_MS = 600_000
FAILOVER_DOWN_AFTER_MS = 500


class Cluster(ServiceProcesses):
    """Starts all processes without waiting for them. They log to `service.log` in `directory`."""

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self._redis = self.enter_context(ReplicatedRedis(directory))
        self.redis_server = self._redis.primary
        self.redis_url = self._redis.start_sentinel(IDLE_DOWN_AFTER_MS)
        ports = [find_free_port() for _ in range(REPLICA_COUNT)]
        self.addresses = [f"127.0.0.1:{port}" for port in ports]
        self._commands = [("serve", "--port", port, "--http-port", 0) for port in ports]
        self._commands += [("worker",)] * REPLICA_COUNT
        self._log_file = self.enter_context((directory / "service.log").open("ab"))
        self._processes = [self._spawn_logged(command) for command in self._commands]

    @property
    def api_servers(self) -> list[psutil.Popen]:
        return self._processes[:REPLICA_COUNT]

    @property
    def worker_launchers(self) -> list[psutil.Popen]:
        return self._processes[REPLICA_COUNT:]

    def restart_exited_processes(self) -> None:
        """Act as a container's restart policy would."""
        for index, process in enumerate(self._processes):
            if process.poll() is not None:
                self._processes[index] = self._spawn_logged(self._commands[index])

    def fail_over(self) -> None:
        """Kill the primary, let the Sentinel promote the replica, and restore the replication.

        The replica first receives every acknowledged write, since it could otherwise lose some.
        """
        self._redis.wait_for_promotable_replica()
        self._redis.primary.connection.client_pause(IDLE_DOWN_AFTER_MS, all=False)
        self._redis.wait_for_replica()
        self._redis.primary.kill()
        self._redis.set_down_after(FAILOVER_DOWN_AFTER_MS)
        self._redis.wait_for_promotion()
        self._redis.set_down_after(IDLE_DOWN_AFTER_MS)
        self.redis_server = self._redis.primary
        self._redis.replica.start()
        self._redis.attach_replica()

    def _spawn_logged(self, command: tuple[object, ...]) -> psutil.Popen:
        return self.spawn_command(*command, stdout=subprocess.DEVNULL, stderr=self._log_file)
