"""Parsing of Redis URLs, so that the store and the Celery broker reach the same server.

No error message quotes the URL, because it may contain a password.
"""

from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from redis.connection import parse_url

from steelyard.errors import InvalidArgumentError

SCHEMES = ("redis", "rediss", "redis+sentinel", "rediss+sentinel")
DEFAULT_PORT = 6379
DEFAULT_SENTINEL_PORT = 26379
TLS_OPTIONS = (
    *("ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile", "ssl_password"),
    *("ssl_cert_reqs", "ssl_check_hostname", "ssl_ciphers", "ssl_min_version"),
)
TUNING_OPTIONS = (
    *("socket_timeout", "socket_connect_timeout", "socket_keepalive", "health_check_interval"),
    *("max_connections", "client_name", "protocol"),
)
OTHER_OPTIONS = ("db", "username", "password", "ssl", "sentinel_username", "sentinel_password")
MALFORMED_MESSAGE = (
    "The Redis URL is malformed. In a password, write / as %2F, # as %23 and ? as %3F."
)


@dataclass(frozen=True)
class RedisEndpoint:
    """Where a Redis primary is, and how to log in to it.

    With a `service_name`, `addresses` are those of the Sentinels that monitor that service.
    Otherwise the one address is the server's. `tls_options` is None without TLS. All dictionaries
    hold keyword arguments of `redis.Redis`.
    """

    addresses: list[tuple[str, int]]
    service_name: str | None
    database: int
    credentials: dict[str, str] = field(repr=False)
    sentinel_credentials: dict[str, str] = field(repr=False)
    tls_options: dict[str, Any] | None = field(repr=False)
    tuning_options: dict[str, Any]

    @classmethod
    def from_url(cls, url: str) -> Self:
        """Parse `redis://HOST/DB` or `redis+sentinel://HOST,HOST/SERVICE/DB`. `rediss` is TLS."""
        scheme, _, _ = url.partition("://")
        if scheme not in SCHEMES:
            raise InvalidArgumentError(
                "The Redis URL must start with redis:// or rediss:// (TLS), or with "
                "redis+sentinel:// or rediss+sentinel://."
            )
        try:
            addresses, service_name, options = _split_url(url, scheme.endswith("+sentinel"))
        except ValueError:
            raise InvalidArgumentError(MALFORMED_MESSAGE) from None
        known_options = (*OTHER_OPTIONS, *TLS_OPTIONS, *TUNING_OPTIONS)
        if options.keys() - set(known_options):
            raise InvalidArgumentError(
                f"The Redis URL has an unknown option. The options are: {', '.join(known_options)}."
            )

        def select_options(names: tuple[str, ...], prefix: str = "") -> dict[str, Any]:
            return {name: options[prefix + name] for name in names if prefix + name in options}

        tls_options = select_options(TLS_OPTIONS)
        uses_tls = _parse_tls_flag(options) or scheme.startswith("rediss")
        if tls_options and not uses_tls:
            raise InvalidArgumentError("A Redis URL with ssl_ options must start with rediss://.")
        verification = {"ssl_cert_reqs": "required", "ssl_check_hostname": True}
        return cls(
            addresses,
            service_name,
            options.get("db", 0),
            select_options(("username", "password")),
            select_options(("username", "password"), prefix="sentinel_"),
            verification | tls_options if uses_tls else None,
            select_options(TUNING_OPTIONS),
        )

    @property
    def tls_arguments(self) -> dict[str, Any]:
        """The keyword arguments of `redis.Redis` that select TLS, if it is used."""
        return {} if self.tls_options is None else {"ssl": True, **self.tls_options}


def _split_url(
    url: str, uses_sentinel: bool
) -> tuple[list[tuple[str, int]], str | None, dict[str, Any]]:
    """Return the addresses, the Sentinel service's name, and the options with their types."""
    parts = urlsplit(url)
    user_info, at_sign, hosts = parts.netloc.rpartition("@")
    default_port = DEFAULT_SENTINEL_PORT if uses_sentinel else DEFAULT_PORT
    locations = [urlsplit(f"//{host}") for host in hosts.split(",")]
    addresses = [(item.hostname or "localhost", item.port or default_port) for item in locations]
    path, service_name = parts.path.strip("/"), None
    if uses_sentinel:
        encoded_name, _, path = path.partition("/")
        service_name = unquote(encoded_name)
        if not service_name:
            raise InvalidArgumentError(
                "A Sentinel URL must name the service: redis+sentinel://HOST,HOST/SERVICE."
            )
    elif len(addresses) > 1:
        raise InvalidArgumentError("Only a redis+sentinel:// URL can list several hosts.")
    if parts.fragment or (path and not path.isdecimal()):
        raise ValueError("The path is not a database number.")
    plain_url = f"redis://{user_info}{at_sign}host/{path}?{parts.query}"
    options = dict(parse_url(plain_url))  # type: ignore[no-untyped-call]
    del options["host"]
    return addresses, service_name, options


def _parse_tls_flag(options: dict[str, Any]) -> bool:
    flag = str(options.get("ssl", "false")).lower()
    if flag not in ("true", "1", "false", "0"):
        raise InvalidArgumentError("In the Redis URL, ssl must be true or false.")
    return flag in ("true", "1")
