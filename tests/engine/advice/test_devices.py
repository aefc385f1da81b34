"""Queries, menus and explanations on CUDA, against the CPU."""

import pytest
import torch

from steelyard_engine.advice import ScenarioOutcomes, advise, explain
from steelyard_engine.preference import ask, widen
from tests.engine.preference.elicitation import fit_maximized, make_mixed_answers, make_pareto_front

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="CUDA is not available."),
]


@pytest.mark.parametrize("row_count", [60, 2000])
def test_cuda_matches_cpu(row_count):
    torch.manual_seed(0)
    features = make_pareto_front(row_count, 3)
    answers = make_mixed_answers(features, 8)
    outcomes = features[:, None] * (1 + 0.05 * torch.randn(row_count, 5, 3))

    def compute_results(device):
        posterior = fit_maximized(features.to(device), answers)
        scenarios = ScenarioOutcomes(outcomes.to(device).__getitem__, torch.ones(5, device=device))
        unexplored = 1.05 * features[:8].view(2, 4, 3).to(device)
        menus = [
            advise([posterior], 3, unexplored_outcomes=unexplored),
            advise([posterior, posterior], 3, scenario_outcomes=scenarios),
        ]
        importances = [item.importance.value for item in explain(posterior, 0).objectives]
        rows = [widen(posterior, ask(posterior), 3).rows, *(menu.rows for menu in menus)]
        return rows, [*importances, *(float(menu.confidence[-1]) for menu in menus)]

    (cpu_rows, cpu_values), (cuda_rows, cuda_values) = map(compute_results, ("cpu", "cuda"))
    assert cuda_rows == cpu_rows
    assert cuda_values == pytest.approx(cpu_values, abs=0.01)
