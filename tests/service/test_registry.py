"""The RPC table, compared with the protobuf contract."""

import pytest
from google.protobuf.message_factory import GetMessageClass

from steelyard_service.cli import WORKER_ROLES
from steelyard_service.rpc.registry import RPCS, SERVICE_DESCRIPTOR
from steelyard_store.jobs.queues import QUEUES_BY_ROLE

# Request fields that name a person, or something that belongs to one.
PERSONAL_FIELDS = {"person", "query_id", "operation_id", "options"}

for_each_method = pytest.mark.parametrize(
    "method", list(SERVICE_DESCRIPTOR.methods), ids=lambda method: method.name
)


def test_registry_declares_exactly_the_contract_methods():
    assert set(RPCS) == set(SERVICE_DESCRIPTOR.methods_by_name)


@for_each_method
def test_request_with_session_id_declares_its_session(method):
    get_session_id = RPCS[method.name].get_session_id
    if "session_id" in method.input_type.fields_by_name:
        assert get_session_id(GetMessageClass(method.input_type)(session_id="abc")) == "abc"
    else:
        assert get_session_id is None


@for_each_method
def test_personal_request_of_decision_maker_declares_person_check(method):
    rpc = RPCS[method.name]
    is_personal = not PERSONAL_FIELDS.isdisjoint(method.input_type.fields_by_name)
    assert (rpc.check_person is not None) == (is_personal and "decision_maker" in rpc.roles)


@for_each_method
def test_client_stream_declares_no_request_check(method):
    """The dispatcher checks only the role of a client stream, so it would skip these."""
    rpc = RPCS[method.name]
    has_request_check = any([rpc.get_session_id, rpc.check_person, rpc.check_scope])
    assert not (method.client_streaming and has_request_check)


def test_cli_offers_every_worker_role():
    assert tuple(QUEUES_BY_ROLE) == WORKER_ROLES
