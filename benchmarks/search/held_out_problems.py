"""Six held-out tasks: they were fixed before any run, and no default is tuned on them."""

import torch
from torch import Tensor

from benchmarks.search.problems import Task, create_pymoo_task
from steelyard_engine.designs import Results
from steelyard_engine.objectives import Goal, Objective
from steelyard_engine.space import Space, Variable


def _normalize_costs(costs: Tensor, best: list[float], worst: list[float]) -> Tensor:
    """Return scores that are one at `best` and zero at `worst`."""
    best_costs, worst_costs = costs.new_tensor(best), costs.new_tensor(worst)
    return (worst_costs - costs) / (worst_costs - best_costs)


def _compute_cobb_douglas_utility(costs: Tensor) -> Tensor:
    scores = _normalize_costs(costs, [0, -1], [1.2, 9])
    return scores.clamp(min=0).pow(costs.new_tensor([0.2, 0.8])).prod(-1)


def _compute_sigmoid_utility(costs: Tensor) -> Tensor:
    midpoints = costs.new_tensor([0.45, 0.35, 0.6, 0.7])
    return (8 * (midpoints - costs)).sigmoid() @ costs.new_tensor([0.3, 0.15, 0.35, 0.2])


def _compute_interaction_utility(costs: Tensor) -> Tensor:
    """The first two objectives are complements, and the last two are substitutes."""
    a, b, c, d = _normalize_costs(costs, [0, 0, 0, 0], [3, 5, 7, 9]).unbind(-1)
    return 0.4 * a * b + 0.3 * c.maximum(d) + 0.2 * b * c + 0.1 * (a + d)


def _compute_threshold_utility(costs: Tensor) -> Tensor:
    scores = _normalize_costs(costs, [23, 3.5, 10.5], [43, 4, 12.5])
    steps = (scores > costs.new_tensor([0.4, 0.35, 0.45])).to(costs)
    step_weights, linear_weights = costs.new_tensor([[0.2, 0.15, 0.15], [0.25, 0.1, 0.15]])
    return steps @ step_weights + scores @ linear_weights


def _compute_log_utility(costs: Tensor) -> Tensor:
    """Halving a cost adds the same utility at any level."""
    return -costs.log() @ costs.new_tensor([0.65, 0.35])


def _evaluate_cabin(inputs: Tensor) -> Results:
    """Return the price, heating, daylight and summer temperature of a synthetic cabin."""
    insulation, windows, overhang, airflow, glazing = inputs.T
    panes = inputs.new_tensor([[150, 2.8, 0.8], [260, 1.3, 0.7], [420, 0.7, 0.55]])
    pane_price, pane_loss, transmittance = panes[glazing.long()].T
    solar_gain = windows * transmittance * (1 - 0.45 * overhang)
    price = 6000 + 22000 * insulation + windows * (pane_price + 90 * overhang) + 700 * airflow
    heating = (
        80 * (4.2 / (insulation + 0.03) + 1.5 * windows * pane_loss + 14 * airflow)
        - 90 * solar_gain
    )
    daylight = 6 * (1 - (-solar_gain / 4).exp())
    summer = 21 + 1.1 * solar_gain / (0.6 + airflow) + 5 * insulation
    return Results(torch.stack([price, heating, daylight, summer], -1), torch.zeros_like(price))


def _compute_ideal_point_utility(outcomes: Tensor) -> Tensor:
    """Non-monotonic in daylight and in summer temperature."""
    price, heating, daylight, summer = outcomes.unbind(-1)
    squared_distance = ((daylight - 4) / 2.5) ** 2 + ((summer - 24.5) / 4) ** 2
    return -price / 12000 - heating / 7000 - squared_distance


_CABIN_SPACE = Space(
    (
        Variable(0.02, 0.4, step=0.01),
        Variable(1, 12, step=1),
        Variable(0, 1.2),
        Variable(0.2, 5, log=True),
        Variable.from_choice_count(3),
    )
)
_CABIN_GOALS = (Goal.MINIMIZE, Goal.MINIMIZE, Goal.UNDIRECTED, Goal.UNDIRECTED)

HELD_OUT_TASKS = {
    "ZDT3": create_pymoo_task("zdt3", _compute_cobb_douglas_utility, 0.857674, n_var=10),
    "DTLZ5": create_pymoo_task("dtlz5", _compute_sigmoid_utility, 0.797200, n_var=8, n_obj=4),
    "WFG4": create_pymoo_task("wfg4", _compute_interaction_utility, 1.011111, n_var=8, n_obj=4),
    "Car side": create_pymoo_task("carside", _compute_threshold_utility, 0.787797),
    "Welded beam": create_pymoo_task("welded_beam", _compute_log_utility, 1.044192),
    "Cabin": Task(
        _CABIN_SPACE,
        tuple(map(Objective, _CABIN_GOALS)),
        _evaluate_cabin,
        _compute_ideal_point_utility,
        -1.386493,
    ),
}
