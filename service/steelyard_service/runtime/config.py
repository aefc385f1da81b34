"""Configuration of storage, listeners, workers and logging. Every command imports this module."""

from dataclasses import dataclass
from pathlib import Path

from steelyard.environment import is_loopback
from steelyard.errors import InvalidArgumentError

DEFAULT_RATE_LIMIT = 500


@dataclass(frozen=True)
class StorageConfig:
    """Without a `redis_url`, sessions are stored in SQLite in `data_directory`."""

    data_directory: Path
    redis_url: str | None = None
    trust_redis: bool = False


@dataclass(frozen=True)
class ListenerConfig:
    """Where and how the API server listens.

    `port` is the gRPC port. Port 0 selects any free port. An `http_port` of None selects the
    default port if it is free, and any other if not. `rate_limit` is in calls per second and token.
    With `reuses_http_port`, the port in the data directory's earlier links is tried first.
    """

    host: str = "127.0.0.1"
    port: int = 0
    http_port: int | None = 0
    tls_certificate: Path | None = None
    tls_key: Path | None = None
    behind_proxy: bool = False
    public_url: str = ""
    rate_limit: int = DEFAULT_RATE_LIMIT
    reuses_http_port: bool = False

    def __post_init__(self) -> None:
        if bool(self.tls_certificate) != bool(self.tls_key):
            raise InvalidArgumentError("--tls-cert and --tls-key must be given together.")
        if not (is_loopback(self.host) or self.tls_certificate or self.behind_proxy):
            raise InvalidArgumentError(
                f'With --host "{self.host}", tokens and answers would cross the network '
                "unencrypted. Give --tls-cert and --tls-key, or --behind-proxy if a proxy "
                "terminates TLS."
            )
        if self.public_url and not self.public_url.startswith(("http://", "https://")):
            raise InvalidArgumentError(
                f'--public-url must start with https:// or http://, got "{self.public_url}".'
            )
        if self.tls_certificate:
            _validate_key_pair(self.tls_certificate, self.tls_key)

    @property
    def url_host(self) -> str:
        """The host as it is written in a URL, with brackets around an IPv6 address."""
        return f"[{self.host}]" if ":" in self.host else self.host


@dataclass(frozen=True)
class WorkerConfig:
    """The roles for which workers are started, with `concurrency` processes per role.

    With `serves_all_roles`, each of those processes serves the other roles too.
    """

    roles: tuple[str, ...] = ()
    device: str = "auto"
    concurrency: int = 1
    serves_all_roles: bool = False


@dataclass(frozen=True)
class LoggingConfig:
    log_format: str = "text"
    log_level: str = "warning"


def _validate_key_pair(certificate: Path, key: Path | None) -> None:
    import ssl  # Deferred, because it would slow down the start of every command.

    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise InvalidArgumentError(
            f"{certificate} and {key} are not a certificate and its unencrypted key in PEM: {error}"
        ) from None
