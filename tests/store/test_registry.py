"""Specs are validated against the names that workers publish."""

import json

import pytest

from steelyard.errors import InvalidArgumentError
from steelyard.v1.service_pb2 import DeleteSessionRequest, UpdateSessionRequest
from steelyard_store.backends.contract import Blob, WriteBatch
from steelyard_store.changes import spec_updates
from steelyard_store.sessions import lifecycle, transfer
from steelyard_store.specs.registry import (
    REGISTRY_NAMESPACE,
    REGISTRY_TTL_SECONDS,
    RegistryRecord,
    Requirements,
    load_registry,
    publish_registry,
)
from tests.helpers.problems import SLOW_SIMULATOR_SPEC

OLD_RECORD = RegistryRecord({"retired": Requirements()}, {"exact": Requirements()})
RECORD = RegistryRecord(
    acquisitions={
        "general": Requirements(),
        "scalar": Requirements(max_objective_count=1),
        "biobjective": Requirements(max_objective_count=2),
        "guided": Requirements(needs_utility=True),
        "deterministic": Requirements(supports_uncertainty=False),
    },
    surrogates={"exact": Requirements(), "scalar": Requirements(max_objective_count=1)},
)
OVER_DECISIONS = {"preferences": {"utility_over": "decisions"}}
WITH_UNCERTAINTY = {"uncertainties": [{"name": "u", "choices": [1, 2]}]}


@pytest.fixture(params=["sqlite", "redis"])
def backend(request):
    return request.param


def make_spec(**names):
    return SLOW_SIMULATOR_SPEC | {"simulator": SLOW_SIMULATOR_SPEC["simulator"] | names}


def test_any_name_is_accepted_before_a_worker_publishes(create_session):
    simulator = create_session(make_spec(acquisition="new", surrogate="newer")).spec.simulator
    assert (simulator.acquisition, simulator.surrogate) == ("new", "newer")


def test_names_with_satisfied_requirements_are_accepted(create_session, store):
    publish_registry(store, RECORD)
    for name in ("", "general", "biobjective", "guided", "deterministic"):
        create_session(make_spec(acquisition=name, surrogate="exact"))
    create_session(make_spec(acquisition="general") | OVER_DECISIONS | WITH_UNCERTAINTY)
    assert len(store.list_session_ids("", 99)) == 6


@pytest.mark.parametrize("backend", ["sqlite"])
@pytest.mark.parametrize(
    ("key", "name", "overrides", "message"),
    [
        ("acquisition", "genral", {}, 'Did you mean "general".*"biobjective", "deterministic"'),
        ("surrogate", "general", {}, 'no surrogate "general".*"exact", "scalar"'),
        ("acquisition", "scalar", {}, '"scalar" supports one objective, got 2'),
        ("surrogate", "scalar", {}, '"scalar" supports one objective, got 2'),
        ("acquisition", "guided", OVER_DECISIONS, "needs a utility over objectives"),
        ("acquisition", "deterministic", WITH_UNCERTAINTY, "supports no uncertainties, got 1"),
    ],
)
def test_unknown_or_inapplicable_name_is_rejected(
    create_session, store, key, name, overrides, message
):
    publish_registry(store, RECORD)
    with pytest.raises(InvalidArgumentError, match=message) as error_info:
        create_session(make_spec(**{key: name}) | overrides)
    assert error_info.value.field == f"simulator.{key}"


def test_rolling_upgrade_offers_union_until_old_record_expires(store, clock):
    publish_registry(store, RECORD)
    publish_registry(store, OLD_RECORD)
    clock.advance(REGISTRY_TTL_SECONDS - 1)
    publish_registry(store, RECORD)
    assert set(load_registry(store).acquisitions) == {"retired", *RECORD.acquisitions}
    clock.advance(2)
    assert load_registry(store) == RECORD
    clock.advance(REGISTRY_TTL_SECONDS)
    assert load_registry(store) is None


def test_unknown_requirement_of_newer_worker_is_ignored(store):
    entry = {"max_objective_count": 3, "needs_gradients": True}
    data = json.dumps({"acquisitions": {"new": entry}, "surrogates": {}, "priors": {}}).encode()
    store.commit_batch(REGISTRY_NAMESPACE, 0, WriteBatch(blobs={"newer": Blob(data)}))
    assert load_registry(store) == RegistryRecord({"new": Requirements(max_objective_count=3)}, {})


def test_session_with_retired_name_can_be_updated_and_imported(create_session, journal):
    session_id = create_session(make_spec(acquisition="retired")).id
    publish_registry(journal.store, RECORD)
    request = UpdateSessionRequest(session_id=session_id, request_id="update")
    request.spec.simulator.budget = 9
    request.update_mask.paths.append("simulator.budget")
    spec_updates.update_session(journal, request)
    content = transfer.export_session(journal, session_id)
    lifecycle.delete_session(journal, DeleteSessionRequest(session_id=session_id, request_id="id"))
    simulator = transfer.import_session(journal, [content], "import").spec.simulator
    assert (simulator.acquisition, simulator.budget) == ("retired", 9)
