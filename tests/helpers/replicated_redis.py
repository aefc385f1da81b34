"""A Redis primary, its replica and a Sentinel, as processes on loopback."""

from contextlib import ExitStack, suppress

import redis

from tests.helpers.processes import DURABLE_REDIS_OPTIONS, RedisServer, wait_until

SERVICE_NAME = "steelyard"
REPLICATION_OPTIONS = (*DURABLE_REDIS_OPTIONS, "--repl-diskless-sync-delay", "0")
SYNC_TIMEOUT_SECONDS = 120


class ReplicatedRedis(ExitStack):
    """`primary` and `replica` are `RedisServer`s, which swap at each failover."""

    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        self.primary = self._start_server("first", REPLICATION_OPTIONS)
        self.replica = self._start_server("second", REPLICATION_OPTIONS)
        self.attach_replica()

    def attach_replica(self):
        """Make `replica` follow `primary`, and wait until it has all of the data."""
        self.replica.connection.replicaof("127.0.0.1", self.primary.port)
        self.wait_for_replica()

    def wait_for_replica(self):
        """Wait until the replica has received every write that the primary has made so far."""
        offset = self.primary.connection.info("replication")["master_repl_offset"]

        def has_caught_up():
            with suppress(redis.RedisError):
                status = self.replica.connection.info("replication")
                is_linked = status.get("master_link_status") == "up"
                return is_linked and status["slave_repl_offset"] >= offset
            return False

        wait_until(has_caught_up, SYNC_TIMEOUT_SECONDS)

    def swap_roles(self):
        """Promote the replica and demote the running primary, as a managed service does."""
        self.wait_for_replica()
        self.replica.connection.replicaof("NO", "ONE")
        self.primary, self.replica = self.replica, self.primary
        self.attach_replica()

    def start_sentinel(self, down_after_ms=1000):
        """Start a Sentinel with a quorum of one, and return the `redis+sentinel://` URL."""
        config_path = self.directory / "sentinel.conf"
        config_path.write_text(
            f"sentinel monitor {SERVICE_NAME} 127.0.0.1 {self.primary.port} 1\n"
            f"sentinel down-after-milliseconds {SERVICE_NAME} {down_after_ms}\n"
            f"sentinel failover-timeout {SERVICE_NAME} 3000\n"
        )
        self.sentinel = self._start_server("sentinel", ("--sentinel",), config_path)
        self.wait_for_promotable_replica()
        return f"redis+sentinel://127.0.0.1:{self.sentinel.port}/{SERVICE_NAME}"

    def set_down_after(self, milliseconds):
        """Set how long the primary must be unreachable before the Sentinel fails over."""
        self.sentinel.connection.sentinel_set(SERVICE_NAME, "down-after-milliseconds", milliseconds)

    def wait_for_promotable_replica(self):
        wait_until(self._is_replica_promotable, SYNC_TIMEOUT_SECONDS)

    def wait_for_promotion(self):
        """Wait until the Sentinel names the replica as the primary, which must have been killed."""

        def is_promoted():
            status = self.sentinel.connection.sentinel_master(SERVICE_NAME)
            return int(status["port"]) == self.replica.port

        wait_until(is_promoted, SYNC_TIMEOUT_SECONDS)
        self.primary, self.replica = self.replica, self.primary

    def _is_replica_promotable(self):
        replicas = self.sentinel.connection.sentinel_slaves(SERVICE_NAME)
        return any(
            replica["flags"] == "slave" and replica.get("master-link-status") == "ok"
            for replica in replicas
        )

    def _start_server(self, name, options, config_path=None):
        (self.directory / name).mkdir()
        return self.enter_context(RedisServer(self.directory / name, options, config_path))
