"""The table source: archives, analysis grids and input columns."""

import pandas as pd
import pytest

from steelyard.specs import parse_message
from steelyard.v1.analysis_pb2 import AnalysisOptions
from steelyard_worker.sources import table as table_module

TABLE = pd.DataFrame(
    {"size": [9, 1, 2, 3, 4], "cost": [0, 50, 10, 20, 30], "comfort": [9, 8, 1, 5, 4]}
)
# Of the rows within the bounds, the first is infeasible and the last is dominated.
SPEC = {
    "variables": [{"name": "size", "low": 0, "high": 5}],
    "objectives": [{"name": "cost", "goal": "minimize"}, {"name": "comfort", "goal": "maximize"}],
    "constraints": ["cost < 40"],
    "baseline": {"size": 9},
}
SCENARIO_TABLE = pd.DataFrame(
    {"house": ["a", "a", "b", "b"], "weather": ["mild", "cold"] * 2, "energy": [1, 5, 2, 3]}
)
SCENARIO_SPEC = {
    "uncertainties": [
        {"name": "weather", "choices": ["mild", "cold"], "weights": [3, 1]},
        {"name": "price", "choices": [10, 20]},
    ],
    "objectives": [{"name": "bill", "goal": "minimize", "formula": "energy * price"}],
}


@pytest.mark.parametrize("block_size", [1, table_module.BLOCK_SIZE])
def test_archive_holds_rows_within_bounds(harness, monkeypatch, block_size):
    monkeypatch.setattr(table_module, "BLOCK_SIZE", block_size)
    archive = harness.create_source(harness.create_session(SPEC, TABLE)).load_archive()
    assert archive.designs.inputs.tolist() == [[1], [2], [3], [4]]
    assert archive.feasible_indices.tolist() == [1, 2, 3]
    assert sorted(archive.candidates.rows.tolist()) == [1, 2]
    [message] = archive.build_design_messages([2])
    assert (message.row, message.outcomes) == (4, {"cost": 20, "comfort": 5})
    assert (archive.baseline.row, archive.baseline.outcomes) == (1, {"cost": 0, "comfort": 9})
    assert archive.scenario_outcomes is None


def test_archive_is_cached_until_spec_update(harness):
    session = harness.create_session(SPEC, TABLE)
    archive = harness.create_source(session).load_archive()
    assert harness.create_source(session).load_archive() is archive
    session.update(constraints=["cost > 25"])
    assert harness.create_source(session).load_archive().feasible_indices.tolist() == [0, 3]


def test_input_columns_align_with_archive(harness):
    source = harness.create_source(harness.create_session(SPEC, TABLE))
    columns, row_numbers = source.get_input_columns()
    assert columns["size"].tolist() == [1, 2, 3, 4]
    assert row_numbers.tolist() == [2, 3, 4, 5]


def test_grid_crosses_table_scenarios_with_sampled_scenarios(harness):
    source = harness.create_source(harness.create_session(SCENARIO_SPEC, SCENARIO_TABLE))
    fields = {"scenario_count": 8, "conditions": [{"values": {"weather": "cold", "price": 20}}]}
    grid = source.build_analysis_grid(parse_message(fields, AnalysisOptions()))
    scenarios = zip(*grid.outcomes[..., 0].tolist(), grid.weights.tolist(), strict=True)
    assert set(scenarios) == {(10, 20, 3 / 8), (20, 40, 3 / 8), (50, 30, 1 / 8), (100, 60, 1 / 8)}
    [(conditional_outcomes, _)] = grid.conditional_results
    assert conditional_outcomes.tolist() == [[100], [60]]
    assert source.load_archive().designs.outcomes.tolist() == [[30, 10, 100], [33.75, 20, 60]]
