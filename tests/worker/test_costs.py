"""Cost estimates, which decide whether a job leaves the interactive worker."""

from dataclasses import replace

import pytest

from steelyard.v1.evaluation_pb2 import Evaluation
from steelyard.v1.session_pb2 import Answer, TableSummary
from steelyard_store.event_log.state import PersonState
from steelyard_store.jobs.keys import InitialSearchKey, MenuKey, NextQueryKey
from steelyard_worker.jobs.costs import estimate_job_seconds
from tests.helpers.problems import (
    KNOWN_COVERAGE_SPEC,
    SLOW_SIMULATOR_SPEC,
    TABLE_SPEC,
    make_design_table,
)

INTERACTIVE_SECONDS = 0.25
QUERY_KEY = NextQueryKey("")


def replace_state(context, **fields):
    return replace(context, state=replace(context.state, **fields))


def test_large_table_is_expensive_until_its_archive_is_cached(harness):
    session = harness.create_session(TABLE_SPEC, make_design_table())
    context = harness.create_context(session)
    large_context = replace_state(context, table_summary=TableSummary(row_count=100_000))
    assert estimate_job_seconds(context, QUERY_KEY) < INTERACTIVE_SECONDS
    assert estimate_job_seconds(large_context, QUERY_KEY) > INTERACTIVE_SECONDS
    harness.create_source(session).load_archive()
    assert estimate_job_seconds(large_context, QUERY_KEY) < INTERACTIVE_SECONDS


@pytest.mark.parametrize(("run_count", "is_expensive"), [(50, False), (1_000, True)])
def test_cost_grows_with_run_count(harness, run_count, is_expensive):
    context = harness.create_context(harness.create_session(SLOW_SIMULATOR_SPEC))
    context = replace_state(context, evaluations=dict.fromkeys(range(run_count), Evaluation()))
    assert (estimate_job_seconds(context, QUERY_KEY) > INTERACTIVE_SECONDS) == is_expensive


def test_cost_counts_only_answers_that_job_fits(harness):
    context = harness.create_context(harness.create_session(KNOWN_COVERAGE_SPEC))
    context = replace_state(context, person_states={"ada": PersonState((Answer(),) * 2_000)})
    for key in (QUERY_KEY, InitialSearchKey()):
        assert estimate_job_seconds(context, key) < INTERACTIVE_SECONDS
    for key in (NextQueryKey("ada"), MenuKey(aggregation="mean", person="")):
        assert estimate_job_seconds(context, key) > INTERACTIVE_SECONDS
