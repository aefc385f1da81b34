"""The search source, and the resumable computations that a fast simulator evaluates."""

import numpy as np
import pytest

from steelyard.connection import create_request_id
from steelyard.simulators.functions import FunctionEvaluator
from steelyard.v1.analysis_pb2 import AnalysisOptions
from steelyard.v1.service_pb2 import LeaseEvaluationsRequest
from steelyard_store.columns import table_to_arrays
from steelyard_store.jobs.queues import get_simulator_queue
from steelyard_worker.sources.batches import JobSuspendedError, run_computation
from tests.helpers.in_process_service import call_rpc
from tests.helpers.problems import KNOWN_COVERAGE_SPEC, SLOW_SIMULATOR_SPEC, evaluate_quadratics

SIMULATOR_SPEC = SLOW_SIMULATOR_SPEC | {"simulator": {"speed": "fast"}}
DISCRETE_SPEC = {
    "variables": [{"name": "x", "low": 0, "high": 3, "integer": True}],
    "uncertainties": [{"name": "u", "choices": [0, 4], "weights": [3, 1]}],
    "objectives": [
        {"name": "f", "goal": "minimize", "formula": "x * u"},
        {"name": "x", "goal": "maximize"},
    ],
}


def evaluate_batches(harness, session):
    """Report a result for every queued batch, and return the row count of each."""
    row_counts = []
    while harness.store.get_backlog(get_simulator_queue(session.id)).job_count:
        request = LeaseEvaluationsRequest(session_id=session.id, request_id=create_request_id())
        [lease] = call_rpc(session, "LeaseEvaluations", request).leases
        report = FunctionEvaluator(evaluate_quadratics, session.decoder)(lease)
        report.session_id, report.evaluation_id = session.id, lease.evaluation_id
        call_rpc(session, "ReportEvaluation", report)
        row_counts.append(len(table_to_arrays(lease.inputs)["x"]))
    return sorted(row_counts)


def count_result_blobs(harness, session):
    return sum(name.startswith("result/") for name in harness.store.list_blob_names(session.id))


def test_initial_search_enumerates_small_space(harness):
    session = harness.create_session(DISCRETE_SPEC)
    harness.run_due_jobs()
    assert "exhausted" in harness.load_state(session).explored.complete
    source = harness.create_source(session)
    designs = source.load_archive().designs
    summaries = dict(zip(designs.inputs[:, 0].tolist(), designs.outcomes.tolist(), strict=True))
    assert summaries == {x: [x, x, 0, x, 4 * x, x] for x in range(4)}

    grid = source.build_analysis_grid(AnalysisOptions(design_count=8, scenario_count=8))
    assert sorted(grid.outcomes[..., 0].tolist()) == [[0, 4 * x] for x in range(4)]
    assert grid.weights.tolist() == [0.75, 0.25]
    assert grid.prediction is None


def test_select_pair_appends_added_designs_to_archive(harness):
    session = harness.create_session(KNOWN_COVERAGE_SPEC)
    harness.run_due_jobs()
    source = harness.create_source(session)
    archive = source.load_archive()
    selection = source.select_pair(harness.load_state(session), "alice")
    added_inputs = table_to_arrays(selection.added_designs)["input:x"].tolist()
    assert added_inputs
    expected_inputs = archive.designs.inputs[:, 0].tolist() + added_inputs
    assert selection.archive.designs.inputs[:, 0].tolist() == expected_inputs
    assert selection.archive.initial_count == len(
        table_to_arrays(harness.load_state(session).explored.designs)["input:x"]
    )


def test_select_pair_does_not_search_without_simulator(harness):
    session = harness.create_session(SIMULATOR_SPEC)
    harness.run_due_jobs()
    while harness.load_state(session).explored is None:
        evaluate_batches(harness, session)
        harness.run_due_jobs()
    with pytest.raises(JobSuspendedError):
        harness.create_source(session).select_pair(harness.load_state(session), "alice")
    harness.clock.advance(60)
    selection = harness.create_source(session).select_pair(harness.load_state(session), "alice")
    assert selection.added_designs is None
    assert selection.pair is not None


@pytest.mark.parametrize(("loses_cache", "expected_start_count"), [(False, 1), (True, 4)])
def test_computation_resumes_or_replays(harness, loses_cache, expected_start_count):
    session, start_count = harness.create_session(SIMULATOR_SPEC), 0

    def compute_outputs():
        nonlocal start_count
        start_count += 1
        first_outputs = yield {"x": np.arange(300.0)}
        second_outputs = yield {"x": first_outputs["f"][-1:]}
        return first_outputs["f"].tolist(), second_outputs["g"].tolist()

    def assert_suspends():
        with pytest.raises(JobSuspendedError):
            run_computation(harness.create_context(session), 1, compute_outputs)
        if loses_cache:
            harness.cache.clear()

    assert_suspends()
    assert_suspends()  # A redundant run enqueues no batch twice.
    assert evaluate_batches(harness, session) == [44, 256]
    assert_suspends()
    assert evaluate_batches(harness, session) == [1]
    context = harness.create_context(session)
    result = run_computation(context, 1, compute_outputs)
    assert result == ([x**2 for x in range(300)], [(299**2 - 1) ** 2])
    assert start_count == expected_start_count

    assert count_result_blobs(harness, session) == 3
    context.commit_blobs({})
    assert count_result_blobs(harness, session) == 0


def test_repeated_request_is_evaluated_again(harness):
    session = harness.create_session(SIMULATOR_SPEC)

    def request_replicates():
        yield {"x": np.ones(3)}
        yield {"x": np.ones(3)}

    for _ in range(2):
        with pytest.raises(JobSuspendedError):
            run_computation(harness.create_context(session), 1, request_replicates)
        assert evaluate_batches(harness, session) == [3]
