import pytest
import torch

from benchmarks.search.problems import PAPER_TASKS
from benchmarks.search.runs import DEFAULT_METHOD, RunKey, RunStore
from steelyard_engine.search import Problem, drive, explore


@pytest.mark.parametrize(
    ("name", "utility"),
    [("DTLZ7", -20.5), ("DTLZ2", -0.962219), ("WFG3", -9.153846), ("Car Cab", -4.685794)],
)
def test_utility_at_space_center_matches_reference(name, utility):
    task = PAPER_TASKS[name]
    center = task.space.from_unit(torch.full((1, task.space.variable_count), 0.5).double())
    assert task.utility(task.evaluate(center).outcomes).item() == pytest.approx(utility, abs=1e-6)


@pytest.mark.parametrize("seed", [0, 1])
def test_decomposition_search_converges_to_and_spans_dtlz2_front(seed):
    task = PAPER_TASKS["DTLZ2"]
    front = drive(explore(Problem(task.space, task.objectives, seed)), task.evaluate)
    assert front.outcomes.norm(dim=1).median() < 1.02
    assert front.outcomes.amax(0).min() > 0.95


def test_stored_run_is_not_executed_again(tmp_path):
    store, run = RunStore(tmp_path), RunKey(DEFAULT_METHOD, "DTLZ7", 0.0, 0)
    store.execute_missing_runs([run], answer_count=1)
    store.execute_missing_runs([run], answer_count=2)
    assert store.load_curves(DEFAULT_METHOD, "DTLZ7").shape == (1, 2)
