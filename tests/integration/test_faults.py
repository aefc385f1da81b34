"""The fault injection benchmark, with each type of fault once."""

from contextlib import closing

import pytest

from benchmarks.faults.experiment import ExperimentConfig, compare_logs, run_experiment
from benchmarks.faults.users import Ledger
from steelyard_store.backends import open_store
from steelyard_store.backends.contract import WriteBatch
from steelyard_store.v1.log_pb2 import Event

# The table of docs/operations/faults.md. The injector counts only faults that take effect.
EXPECTED_FAULTS = (
    *("kill_api_server", "kill_worker", "restart_redis", "fail_over_redis"),
    *("suspend_api_server", "suspend_worker", "suspend_redis"),
    *("exhaust_redis_memory", "drop_notifications", "duplicate_notifications"),
)
EXPECTED_RPCS = {
    *("AddComparison", "UpdateSpec", "ReplaceTable", "ForkSession", "PredictChoiceProbabilities"),
    *("ExcludeRuns", "IncludeRuns", "CorrectRun", "EnqueueRuns", "CancelRuns", "RetryRuns"),
    *("PredictOutcomes", "ComputeSensitivityIndices"),
}


@pytest.mark.timeout(600)
def test_acknowledged_writes_survive_every_fault_type(tmp_path):
    config = ExperimentConfig(fault_count=len(EXPECTED_FAULTS), answer_count=100, run_count=10)
    result = run_experiment(config, tmp_path)
    assert result["faults"] == dict.fromkeys(EXPECTED_FAULTS, 1)
    counts = result["counts"]
    assert counts["UNAVAILABLE"] > 0
    assert counts["RESOURCE_EXHAUSTED"] > 0
    assert (counts["answers"], counts["runs"]) == (100, 10)
    assert counts.keys() >= EXPECTED_RPCS
    assert (result["lost"], result["surplus"], result["out_of_order"]) == (0, 0, 0)


@pytest.mark.parametrize(
    ("logged_query_ids", "expected_defect"),
    [("1", "lost"), ("122", "surplus"), ("21", "out_of_order")],
)
def test_compare_logs_detects_defect(tmp_path, logged_query_ids, expected_defect):
    events = [Event(retracted=query_id).SerializeToString() for query_id in logged_query_ids]
    with closing(open_store(None, tmp_path)) as store:
        store.commit_batch("a", 0, WriteBatch(events))
        defect_counts = compare_logs(store, Ledger({"a": [("undos", "1"), ("undos", "2")]}))
    assert {defect for defect, count in defect_counts.items() if count} == {expected_defect}
