"""The size limit and the cancellation of analyses. The test holds the jobs, so none runs."""

import pytest

from steelyard import errors
from steelyard.connection import create_duration
from steelyard.v1 import service_pb2 as pb
from steelyard_store.jobs.queues import HEAVY_QUEUE, HEAVY_ROLE
from tests.helpers.in_process_service import InProcessService, call_rpc
from tests.helpers.problems import SLOW_SIMULATOR_SPEC, TABLE_SPEC, make_design_table

NO_WAIT = create_duration(0)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with InProcessService(tmp_path_factory.mktemp("operations"), worker_roles=()) as service:
        service.store.record_heartbeat(HEAVY_ROLE, "test", 3600)
        yield service


def create_study(service, objective_count=2, **uncertainty):
    spec = SLOW_SIMULATOR_SPEC | {
        "uncertainties": [{"name": "u"} | (uncertainty or {"normal": {"mean": 0, "std": 1}})],
        "objectives": [
            {"name": f"f{index}", "goal": "minimize"} for index in range(objective_count)
        ],
    }
    return service.owner_client.create_session(spec).id


def start_analysis(client, session_id, **options):
    request = pb.RobustAnalysisRequest(session_id=session_id, options=options, wait=NO_WAIT)
    return call_rpc(client, "RobustAnalysis", request).id


def list_operation_ids(service, session_id):
    jobs = (status.job for status in service.store.list_jobs(HEAVY_QUEUE))
    return {job.name.removeprefix("analyse/") for job in jobs if job.session_id == session_id}


def test_analysis_of_stated_size_is_accepted_and_larger_one_is_never_queued(service):
    client, sizes = service.owner_client, {"design_count": 10_000, "scenario_count": 1_000}
    for session_id in (create_study(service, 5), create_study(service, 30, choices=[1, 2])):
        assert {start_analysis(client, session_id, **sizes)} == list_operation_ids(
            service, session_id
        )
    session_id = create_study(service, 6)
    with pytest.raises(errors.InvalidArgumentError, match=r"at most 50,000,000 .* got 60,000,000"):
        start_analysis(client, session_id, **sizes)
    assert not list_operation_ids(service, session_id)


def test_analysis_of_table_counts_its_rows(service):
    spec = TABLE_SPEC | {
        "uncertainties": [{"name": "u", "normal": {"mean": 0, "std": 1}}],
        "objectives": [
            {"name": f"f{index}", "goal": "minimize", "formula": "cost + u"} for index in range(25)
        ],
    }
    client = service.owner_client
    session = client.create_session(spec, make_design_table(2001))
    assert start_analysis(client, session.id, scenario_count=999)
    with pytest.raises(errors.InvalidArgumentError, match="got 50,025,000"):
        start_analysis(client, session.id, scenario_count=1000)


def test_decision_maker_cancels_only_own_analyses(service):
    owner, session_id = service.owner_client, create_study(service)
    ada = service.create_client(owner.create_token("decision_maker", [session_id], "Ada").secret)
    own_id, other_id = start_analysis(ada, session_id), start_analysis(owner, session_id)

    def cancel_operation(client, operation_id=""):
        request = pb.CancelOperationRequest(session_id=session_id, operation_id=operation_id)
        call_rpc(client, "CancelOperation", request)

    with pytest.raises(errors.PermissionDeniedError):
        cancel_operation(ada, other_id)
    cancel_operation(ada)
    cancel_operation(ada, own_id)
    request = pb.GetOperationRequest(session_id=session_id, operation_id=own_id, wait=NO_WAIT)
    with pytest.raises(errors.FailedPreconditionError, match="was canceled"):
        call_rpc(ada, "GetOperation", request)
    assert list_operation_ids(service, session_id) == {other_id}

    assert start_analysis(ada, session_id) == own_id
    assert list_operation_ids(service, session_id) == {own_id, other_id}
    cancel_operation(owner)
    assert not list_operation_ids(service, session_id)
    with pytest.raises(errors.NotFoundError):
        cancel_operation(owner, "unknown")
