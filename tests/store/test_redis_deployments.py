"""The store and the broker on real Redis set-ups: URLs, ACLs, replicas, Cluster and Sentinel."""

import select
import socket
import threading
from contextlib import closing, suppress

import pytest

from steelyard import errors
from steelyard_store.backends import open_store
from steelyard_store.backends.contract import Blob, Job, WriteBatch
from steelyard_store.backends.redis_server import REQUIRED_ACL
from steelyard_store.backends.redis_url import RedisEndpoint
from steelyard_store.runtime import broker, notifier
from tests.helpers.processes import RedisServer, find_free_port, wait_until
from tests.helpers.replicated_redis import ReplicatedRedis

QUEUE_KEY = broker.KEY_PREFIX + broker.get_celery_queue_name("questions")
BATCH = WriteBatch([b"event"], {"blob": Blob(b"x", 60)}, [Job("questions", "a", "ask/")])


@pytest.fixture
def create_notifier(request):
    def create(url):
        worker_notifier = notifier.WorkerNotifier(url)
        request.addfinalizer(worker_notifier.stop_thread)
        return worker_notifier

    return create


def notify_until_received(worker_notifier, connection):
    wait_until(lambda: worker_notifier.notify_role("questions") or connection.llen(QUEUE_KEY))


def create_user_url(server, rules):
    server.connection.execute_command("ACL", "SETUSER", "app", "on", ">secret", *rules.split())
    return f"redis://app:secret@127.0.0.1:{server.port}"


@pytest.mark.parametrize(
    ("url", "addresses", "service_name", "database", "password", "uses_tls"),
    [
        ("redis://h", [("h", 6379)], None, 0, None, False),
        ("redis://:a%2Fb@[::1]:7/2", [("::1", 7)], None, 2, "a/b", False),
        ("redis://h?db=3&password=p&ssl=true", [("h", 6379)], None, 3, "p", True),
        ("redis://h/1?ssl=false", [("h", 6379)], None, 1, None, False),
        ("rediss+sentinel://:p@g,h:1/main/4", [("g", 26379), ("h", 1)], "main", 4, "p", True),
    ],
)
def test_url_is_parsed(url, addresses, service_name, database, password, uses_tls):
    endpoint = RedisEndpoint.from_url(url)
    assert (endpoint.addresses, endpoint.service_name) == (addresses, service_name)
    assert (endpoint.database, endpoint.credentials.get("password")) == (database, password)
    assert (endpoint.tls_options is not None) == uses_tls


@pytest.mark.parametrize(
    ("url", "expected_message"),
    [
        ("http://:secret@h", "must start with"),
        ("redis://:secret/x@h", "malformed"),
        ("redis://:secret#x@h", "malformed"),
        ("redis://h/secret", "malformed"),
        ("redis://h?secret=1", "unknown option"),
        ("redis://:secret@h?ssl=maybe", "true or false"),
        ("redis://:secret@h?ssl_ca_certs=ca.pem", "rediss://"),
        ("redis://:secret@g,h", "several hosts"),
        ("redis+sentinel://:secret@h", "name the service"),
    ],
)
def test_invalid_url_is_rejected_without_quoting_it(url, expected_message):
    with pytest.raises(errors.InvalidArgumentError, match=expected_message) as raised:
        RedisEndpoint.from_url(url)
    assert "secret" not in str(raised.value)


def test_broker_uses_query_options_and_ignores_celery_variables(
    redis_server, create_notifier, monkeypatch
):
    with closing(redis_server.connection.client()) as connection:
        connection.select(3)
        connection.config_set("requirepass", "a;b/c")
        for name in ("CELERY_BROKER_URL", "CELERY_BROKER_WRITE_URL"):
            monkeypatch.setenv(name, "memory://")
        url = f"redis://127.0.0.1:{redis_server.port}?password=a%3Bb%2Fc&db=3"
        notify_until_received(create_notifier(url), connection)
        # An absolute expiry time would be compared with another machine's clock.
        assert b'"expires": null' in connection.lindex(QUEUE_KEY, 0)


def test_unconsumed_notifications_are_bounded(redis_server, create_notifier, monkeypatch):
    monkeypatch.setattr(notifier, "MAX_QUEUED_NOTIFICATIONS", 3)
    monkeypatch.setattr(notifier, "LENGTH_CHECK_INTERVAL", 1)
    worker_notifier = create_notifier(redis_server.url)
    for role in ["questions"] * 20 + ["heavy"]:
        worker_notifier.notify_role(role)
    wait_until(lambda: redis_server.connection.llen(QUEUE_KEY.replace("questions", "heavy")))
    assert 1 <= redis_server.connection.llen(QUEUE_KEY) <= 4


def test_documented_acl_suffices(redis_server, create_notifier, tmp_path, caplog):
    url = create_user_url(redis_server, REQUIRED_ACL)
    with closing(open_store(url, tmp_path, check_durability=True)) as store:
        store.commit_batch("a", 0, BATCH)
        assert store.delete_session("a")
    notify_until_received(create_notifier(url), redis_server.connection)
    assert caplog.text == ""


def test_acl_without_channels_does_not_fail_applied_writes(redis_server, tmp_path, caplog):
    url = create_user_url(redis_server, "~steelyard:* resetchannels +@all")
    with closing(open_store(url, tmp_path)) as store:
        store.commit_batch("a", 0, BATCH)
        assert store.read_events("a", 0) == [b"event"]
        assert store.delete_session("a")
    assert "&steelyard:*" in caplog.text


@pytest.mark.parametrize("command", ["SADD", "TIME", "HINCRBYFLOAT", "SCAN", "EVALSHA"])
def test_acl_without_needed_command_is_rejected_at_start(redis_server, tmp_path, command):
    url = create_user_url(redis_server, f"{REQUIRED_ACL} -{command}")
    with pytest.raises(errors.Error, match=f"(?i){command}|can't run"):
        open_store(url, tmp_path)


def test_cluster_node_is_rejected(tmp_path):
    options = ("--cluster-enabled", "yes", "--cluster-port", str(find_free_port()))
    with (
        RedisServer(tmp_path, options) as server,
        pytest.raises(errors.FailedPreconditionError, match="Cluster"),
    ):
        open_store(server.url, tmp_path)


def forward_connections(listener, get_target_port):
    """Forward each new connection to the current target, as a DNS name or a load balancer does."""
    peers = {}
    with suppress(OSError, ValueError):  # The test closes `listener`.
        while True:
            for source in select.select([listener, *peers], [], [], 0.2)[0]:
                if source is listener:
                    client, _ = listener.accept()
                    server = socket.create_connection(("127.0.0.1", get_target_port()))
                    peers |= {client: server, server: client}
                elif source in peers and not forward_data(source, peers[source]):
                    peers.pop(peers[source]).close()
                    peers.pop(source).close()
    for connection in peers:
        connection.close()


def forward_data(source, target):
    with suppress(ConnectionError):
        data = source.recv(65536)
        target.sendall(data)
        return bool(data)
    return False


def test_store_and_broker_leave_demoted_primary(tmp_path, create_notifier):
    with ReplicatedRedis(tmp_path) as servers, socket.create_server(("127.0.0.1", 0)) as listener:
        with pytest.raises(errors.FailedPreconditionError, match="replica"):
            open_store(servers.replica.url, tmp_path)
        arguments = (listener, lambda: servers.primary.port)
        threading.Thread(target=forward_connections, args=arguments, daemon=True).start()
        url = f"redis://127.0.0.1:{listener.getsockname()[1]}"
        store, worker_notifier = open_store(url, tmp_path), create_notifier(url)
        store.commit_batch("a", 0, BATCH)
        notify_until_received(worker_notifier, servers.primary.connection)

        servers.swap_roles()
        with pytest.raises(errors.UnavailableError, match="read only replica"):
            store.commit_batch("a", 1, BATCH)
        store.commit_batch("a", 1, BATCH)
        assert store.read_events("a", 0) == [b"event"] * 2
        servers.primary.connection.delete(QUEUE_KEY)
        notify_until_received(worker_notifier, servers.primary.connection)
        store.close()


def test_sentinel_url_follows_failover(tmp_path, create_notifier):
    with ReplicatedRedis(tmp_path) as servers:
        # Nothing listens at the first address, so the second Sentinel has to be asked.
        url = servers.start_sentinel().replace("://", f"://127.0.0.1:{find_free_port()},")
        with pytest.raises(errors.FailedPreconditionError, match=r"redis\+sentinel://"):
            open_store(servers.sentinel.url, tmp_path)
        store = open_store(url, tmp_path, check_durability=True)
        worker_notifier = create_notifier(url)
        store.commit_batch("a", 0, BATCH)
        notify_until_received(worker_notifier, servers.primary.connection)
        servers.wait_for_replica()

        servers.primary.kill()
        servers.wait_for_promotion()
        with suppress(errors.UnavailableError):
            store.read_events("a", 0)
        store.commit_batch("a", 1, BATCH)
        assert servers.primary.connection.llen("steelyard:log:a") == 2
        servers.primary.connection.delete(QUEUE_KEY)
        notify_until_received(worker_notifier, servers.primary.connection)
        store.close()
