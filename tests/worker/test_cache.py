"""The versioned cache: rebuilding, expiry and eviction."""

from types import SimpleNamespace
from unittest.mock import Mock

from steelyard_store.event_log.journal import CACHE_TTL_SECONDS
from steelyard_worker.cache import MAX_CACHE_SIZE, VersionedCache
from tests.helpers.clock import ManualClock
from tests.helpers.problems import SLOW_SIMULATOR_SPEC


def test_value_is_rebuilt_only_when_version_changes():
    cache, build_value = VersionedCache(), Mock(side_effect=["first", "second", "third"])
    values = [cache.get_or_build(("key",), version, build_value) for version in (1, 1, 2, 2, 1)]
    assert values == ["first", "first", "second", "second", "third"]


def test_hit_restarts_time_to_live():
    clock = ManualClock()
    cache, build_value = VersionedCache(clock), Mock(side_effect=["first", "second"])
    values = []
    for elapsed_fraction in (0, 0.9, 0.9, 1.1):
        clock.advance(elapsed_fraction * CACHE_TTL_SECONDS)
        values.append(cache.get_or_build(("key",), 1, build_value))
    assert values == ["first", "first", "first", "second"]


def test_least_recently_used_entry_is_evicted():
    cache = VersionedCache()
    for key in ("a", "b", "a", "c"):
        cache.get_or_build((key,), 1, lambda: SimpleNamespace(element_count=MAX_CACHE_SIZE // 3))
    assert set(cache) == {("a",), ("c",)}


def test_oversized_value_evicts_all_other_entries():
    cache = VersionedCache()
    cache.get_or_build(("small",), 1, object)
    cache.get_or_build(("large",), 1, lambda: SimpleNamespace(element_count=2 * MAX_CACHE_SIZE))
    assert set(cache) == {("large",)}


def test_recreated_session_does_not_share_entries(harness):
    session = harness.create_session(SLOW_SIMULATOR_SPEC, resume=True)
    harness.create_context(session).get_or_build("name", 1, lambda: "original")
    assert harness.create_context(session).get_or_build("name", 1, lambda: "rebuilt") == "original"
    session.delete()
    assert harness.create_session(SLOW_SIMULATOR_SPEC, resume=True).id == session.id
    assert harness.create_context(session).get_or_build("name", 1, lambda: "rebuilt") == "rebuilt"


def test_evict_session_keeps_other_sessions():
    cache = VersionedCache()
    for key in [("a", "archive"), ("a", "runs"), ("b", "archive")]:
        cache.get_or_build(key, 1, object)
    cache.evict_session("a")
    assert list(cache) == [("b", "archive")]
