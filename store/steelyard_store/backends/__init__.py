"""The storage contract and its two implementations, Redis and SQLite."""

from pathlib import Path

from steelyard_store.backends.contract import Clock, Store


def open_store(
    redis_url: str | None,
    data_directory: Path,
    *,
    check_durability: bool = False,
    clock: Clock | None = None,
) -> Store:
    """Return the Redis store at `redis_url` or, without one, the SQLite store in `data_directory`.

    With `check_durability`, a Redis server that could lose acknowledged writes is rejected.
    `clock` replaces the system's or the Redis server's clock for leases, heartbeats and expiry.
    """
    # The imports are local so that a process loads only the client library that it uses.
    if redis_url:
        from steelyard_store.backends.redis import RedisStore

        store = RedisStore(redis_url, clock)
        if check_durability:
            store.check_durability()
        return store
    from steelyard_store.backends.sqlite import SqliteStore

    return SqliteStore(data_directory / "steelyard.db", clock)
