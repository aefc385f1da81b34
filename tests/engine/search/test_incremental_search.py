import math
from dataclasses import replace

import pytest
import torch

from steelyard_engine.objectives import Goal, Objective
from steelyard_engine.preference import ask, recommend
from steelyard_engine.search import Designs, Problem, believe, drive, improve
from steelyard_engine.space import Space, Variable
from tests.engine.search.simulator import (
    CUBE_PROBLEM,
    MINIMIZE,
    CheckingSimulator,
    evaluate_arc,
    to_row_set,
)


def test_elicitation_converges_to_optimum_of_linear_utility(initial_designs):
    # At the optimum of a weighted sum, the tangent of the angle is the ratio of the weights.
    weights = torch.tensor([3.0, 1.0], dtype=torch.float64)
    simulator = CheckingSimulator(CUBE_PROBLEM)
    best = simulator.run_elicitation(
        lambda designs: -designs.outcomes @ weights, 12, initial_designs
    )
    expected = [math.atan(1 / 3) * 2 / math.pi, 0.3, 0.3]
    assert best.inputs[0].tolist() == pytest.approx(expected, abs=0.04)


def test_step_is_deterministic_and_within_documented_limits(initial_designs):
    simulator, repeat_simulator = CheckingSimulator(CUBE_PROBLEM), CheckingSimulator(CUBE_PROBLEM)
    step = drive(improve(CUBE_PROBLEM, initial_designs, Designs.empty(), []), simulator)
    torch.rand(3)  # The global generator must not matter.
    repeat = drive(improve(CUBE_PROBLEM, initial_designs, Designs.empty(), []), repeat_simulator)
    assert torch.equal(simulator.evaluated_inputs, repeat_simulator.evaluated_inputs)
    assert step.pair == repeat.pair == ask(believe(CUBE_PROBLEM, initial_designs, step.found, []))
    assert len(simulator.batches) <= 8
    assert len(simulator.evaluated_inputs) <= 1536
    assert 0 < len(step.found) <= 24
    assert not to_row_set(simulator.evaluated_inputs) & to_row_set(initial_designs.inputs)


def test_no_query_exists_when_all_evaluations_fail():
    simulator = CheckingSimulator(CUBE_PROBLEM, lambda inputs: evaluate_arc(inputs) * math.nan)
    archive = simulator.run_initial_search()
    assert len(archive) == 0
    assert drive(improve(CUBE_PROBLEM, archive, archive, []), simulator).pair is None
    with pytest.raises(ValueError, match="none was evaluated successfully"):
        believe(CUBE_PROBLEM, archive, archive, [])


def test_infeasible_problem_gives_no_query_and_recommends_least_violation():
    simulator = CheckingSimulator(
        CUBE_PROBLEM, compute_violation=lambda inputs: 1 + (inputs[:, 0] - 0.4).abs()
    )
    archive = simulator.run_initial_search()
    step = drive(improve(CUBE_PROBLEM, archive, Designs.empty(), []), simulator)
    menu = (archive + step.found)[recommend(believe(CUBE_PROBLEM, archive, step.found, []), 1)]
    assert step.pair is None
    assert menu.violation.item() == pytest.approx(1, abs=1e-3)


def test_menu_indices_skip_infeasible_and_failed_designs(initial_designs):
    inputs, outcomes = initial_designs.inputs[:5] / 2, initial_designs.outcomes[:5] - 9
    invalid_designs = Designs(inputs, outcomes, torch.ones(5).double())
    invalid_designs.outcomes[0], invalid_designs.violation[0] = math.nan, 0
    archive = invalid_designs + initial_designs
    menu = recommend(believe(CUBE_PROBLEM, archive, Designs.empty(), []), 32)
    assert archive[menu].feasible.all()


@pytest.mark.parametrize("objectives", [(), (MINIMIZE, MINIMIZE)])
def test_elicitation_converges_with_utility_over_inputs(objectives):
    def compute_utility(designs):
        return (designs.inputs[:, 1] == 2).double() - (designs.inputs[:, 0] - 0.7).abs()

    space = Space((Variable(0, 1), Variable.from_choice_count(3)))
    simulator = CheckingSimulator(
        Problem(space, objectives, utility_over_inputs=True),
        lambda inputs: evaluate_arc(inputs)[:, : len(objectives)],
    )
    best = simulator.run_elicitation(compute_utility, 20)
    assert best.inputs[0].tolist() == pytest.approx([0.7, 2], abs=0.08)


@pytest.mark.parametrize("objective", [Objective(Goal.UNDIRECTED), Objective(Goal.TARGET, 0.35)])
def test_elicitation_converges_to_interior_optimum(objective):
    def compute_utility(designs):
        return -designs.outcomes[:, 0] - (designs.outcomes[:, 1] - 0.35).abs()

    problem = replace(CUBE_PROBLEM, objectives=(MINIMIZE, objective))
    simulator = CheckingSimulator(problem, lambda inputs: inputs[:, :2])
    best = simulator.run_elicitation(compute_utility, 15)
    assert best.outcomes[0].tolist() == pytest.approx([0, 0.35], abs=0.05)


def test_a_posteriori_queries_cause_no_evaluations(initial_designs):
    simulator = CheckingSimulator(CUBE_PROBLEM, a_posteriori=True)
    best = simulator.run_elicitation(lambda designs: -designs.outcomes.sum(1), 3, initial_designs)
    assert to_row_set(best.inputs) <= to_row_set(initial_designs.inputs)
    assert not simulator.batches
