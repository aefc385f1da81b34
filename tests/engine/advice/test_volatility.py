import pytest
import torch

from steelyard_engine.advice import ScenarioOutcomes, advise, compute_scenario_utilities
from tests.engine.preference.elicitation import fit_maximized, make_pareto_front, run_elicitation

WEIGHTS = torch.full((4,), 0.25, dtype=torch.float64)
SHOCKS = torch.tensor([-3.0, 1, 1, 1], dtype=torch.float64)


@pytest.mark.parametrize("seed", range(3))
def test_objective_with_equal_means_and_unequal_variances_does_not_decide_alone(seed):
    torch.manual_seed(seed)
    means = torch.cat([make_pareto_front(80, 2), 5 + 1e-3 * torch.rand(80, 1)], 1)
    unit_weights = means.new_tensor([1, 1, 0.02])
    outcomes = means[:, None].repeat(1, 4, 1)
    # The least volatile designs are poor in the other two objectives.
    outcomes[..., 2] += means[:, :1] * SHOCKS
    posterior = run_elicitation(means, means @ unit_weights, 10).posterior
    cvars = (outcomes @ unit_weights).amin(1)
    regrets = (cvars.max() - cvars) / (cvars.max() - cvars.min())
    scenarios = ScenarioOutcomes(outcomes.__getitem__, WEIGHTS, 0.75, torch.arange(80))
    assert regrets[advise([posterior], 1, scenario_outcomes=scenarios).rows[0]] < 0.4
    _, cvar_utilities = compute_scenario_utilities(posterior, outcomes, WEIGHTS, 0.75)
    assert regrets[cvar_utilities.argmax()] < 0.4


def test_safe_design_wins_over_a_slightly_better_mean_of_the_same_objective():
    means = torch.tensor([[100.0, 1], [101, 0.999]], dtype=torch.float64)
    outcomes = means[:, None].repeat(1, 4, 1)
    outcomes[1, :, 0] += 20 * SHOCKS
    scenarios = ScenarioOutcomes(outcomes.__getitem__, WEIGHTS, 0.75, torch.arange(2))
    assert advise([fit_maximized(means)], 1, scenario_outcomes=scenarios).rows == [0]
