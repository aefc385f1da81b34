"""Job handlers: prefetching, stored posteriors, stale results and pagination."""

from unittest.mock import Mock

import pandas as pd
import pytest
import torch

from steelyard.session_kind import SessionKind
from steelyard.v1.service_pb2 import ListDesignsRequest
from steelyard_store.evaluations.leases import request_evaluations
from steelyard_store.event_log.journal import serialize_blob
from steelyard_store.jobs import keys
from steelyard_store.jobs.blobs import get_posterior_blob_name
from steelyard_store.v1.log_pb2 import Posterior
from steelyard_worker.jobs import design_lists, posteriors, proposals, queries
from steelyard_worker.jobs.handlers import JOB_HANDLERS
from steelyard_worker.sources.registry import DESIGN_SOURCES
from tests.helpers.in_process_service import call_rpc
from tests.helpers.problems import SLOW_SIMULATOR_SPEC, TABLE_SPEC, make_design_table


def create_answered_session(harness, spec=TABLE_SPEC):
    session = harness.create_session(spec, make_design_table(20))
    for _ in range(3):
        harness.run_due_jobs()
        session.submit_answer(session.next_query(), 0)
    harness.run_due_jobs()
    return session


def compute_mean_utilities(harness, session):
    context = harness.create_context(session)
    [posterior] = posteriors.load_posteriors(context, [""])
    return posterior.predict_mean(
        harness.create_source(session).load_archive().designs.outcomes[:, :3]
    )


def test_every_kind_is_registered():
    assert JOB_HANDLERS.keys() == set(keys.JobKind)
    assert DESIGN_SOURCES.keys() == set(SessionKind)


@pytest.mark.parametrize("backend", ["sqlite", "redis"])
def test_prefetched_query_equals_computed_query(harness):
    prefetching_session = harness.create_session(TABLE_SPEC, make_design_table())
    harness.run_due_jobs()
    prefetching_session.submit_answer(prefetching_session.next_query(), 1)
    prefetched_query = prefetching_session.next_query(timeout=0)  # No job has run since the answer.

    session, key = harness.create_session(TABLE_SPEC, make_design_table()), keys.NextQueryKey("")
    queries.open_next_query(harness.create_context(session, key), key)
    session.submit_answer(session.next_query(), 1)
    assert harness.load_state(session).get_open_query("") is None
    queries.open_next_query(harness.create_context(session, key), key)
    assert session.next_query().options == prefetched_query.options


@pytest.mark.parametrize(
    ("changes", "expects_query"),
    [({"name": "renamed"}, True), ({"constraints": ["cost < 2000"]}, False)],
)
def test_query_is_discarded_if_constraints_changed_during_job(harness, changes, expects_query):
    session, key = harness.create_session(TABLE_SPEC, make_design_table()), keys.NextQueryKey("")
    context = harness.create_context(session, key)
    session.update(**changes)
    queries.open_next_query(context, key)
    assert (harness.load_state(session).get_open_query("") is not None) == expects_query


def test_proposal_is_discarded_if_bounds_changed_during_job(harness):
    session, key = harness.create_session(SLOW_SIMULATOR_SPEC), keys.ProposalKey()
    job = keys.create_job(session.id, key)
    request_evaluations(harness.journal, harness.load_state(session), job, 9)
    context = harness.create_context(session, key)
    session.update(variables=[{"name": "x", "low": 5, "high": 6}])
    proposals.propose_runs(context, key)
    assert session.evaluations() == []
    harness.run_due_jobs()
    runs = session.evaluations()
    assert [run.id for run in runs] == ["run-1", "run-2", "run-3", "run-4"]
    assert min(run.inputs["x"] for run in runs) >= 5


@pytest.mark.parametrize("prior", ["structured", "paper"])
def test_stored_posterior_is_restored_without_fitting(harness, monkeypatch, prior):
    session = create_answered_session(harness, TABLE_SPEC | {"preferences": {"prior": prior}})
    monkeypatch.setattr(posteriors, "fit", fit := Mock(wraps=posteriors.fit))
    restored_utilities = compute_mean_utilities(harness, session)
    assert fit.call_count == 0
    harness.create_context(session).commit_blobs({get_posterior_blob_name(""): None})
    torch.testing.assert_close(restored_utilities, compute_mean_utilities(harness, session))
    assert fit.call_count == 1


@pytest.mark.parametrize(
    ("prior", "mismatch"),
    [("structured", "package_version"), ("structured", "answers"), ("paper", "parameter_names")],
)
def test_inapplicable_stored_posterior_is_refitted(harness, prior, mismatch):
    session = create_answered_session(harness, TABLE_SPEC | {"preferences": {"prior": prior}})
    blob_name = get_posterior_blob_name("")
    expected_utilities = compute_mean_utilities(harness, session)
    message = harness.journal.read_message(session.id, blob_name, Posterior)
    for parameter in message.parameters.values():
        parameter.values[:] = [0] * len(parameter.values)
    if mismatch == "package_version":
        message.version = "0.0.1"
    elif mismatch == "answers":
        message.basis.answers = "other answers"
    else:
        del message.parameters[min(message.parameters)]
    harness.create_context(session).commit_blobs({blob_name: serialize_blob(message)})
    torch.testing.assert_close(compute_mean_utilities(harness, session), expected_utilities)


def test_design_list_is_grouped_and_paginated(harness, monkeypatch):
    monkeypatch.setattr(design_lists, "MAX_PAGE_ROWS", 2)
    table = pd.DataFrame({"cost": [50, 30, 10, 40, 20], "comfort": [9, 4, 1, 2, 5]})
    spec = {"objectives": TABLE_SPEC["objectives"][:2], "constraints": ["cost < 45"]}
    session = harness.create_session(spec, table)
    key = keys.DesignListKey(harness.load_state(session).archive_version)
    harness.enqueue_job(keys.create_job(session.id, key))
    harness.run_due_jobs()
    request, rows_by_page = ListDesignsRequest(session_id=session.id), []
    for _ in range(3):
        page = call_rpc(session, "ListDesigns", request)
        assert (page.nondominated_count, page.feasible_count, page.total_count) == (2, 4, 5)
        rows_by_page.append(
            dict(zip(page.designs.rows, page.designs.columns[0].numbers, strict=True))
        )
        request.page_token = page.next_page_token
    assert rows_by_page == [{3: 10, 5: 20}, {2: 30, 4: 40}, {1: 50}]
    assert request.page_token == ""
