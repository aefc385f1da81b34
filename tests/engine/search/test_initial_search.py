import math
from dataclasses import replace

import pytest
import torch

from steelyard_engine.preference import PreferenceConfig, Prior
from steelyard_engine.search import Problem, believe, drive, explore
from steelyard_engine.space import Space, Variable
from tests.engine.search.simulator import (
    CUBE_PROBLEM,
    MAXIMIZE,
    MINIMIZE,
    CheckingSimulator,
    evaluate_arc,
    to_row_set,
)


@pytest.mark.parametrize("a_posteriori", [False, True])
def test_initial_archive_converges_to_and_covers_known_front(a_posteriori):
    simulator = CheckingSimulator(CUBE_PROBLEM, a_posteriori=a_posteriori)
    front = simulator.run_initial_search(budget=6000)
    assert ((1 - front.outcomes).norm(dim=1) - 1).abs().median() < 2e-3
    positions = torch.cat([torch.tensor([0.0, 1.0]), front.inputs[:, 0]])
    assert positions.sort().values.diff().max() < 0.1


def test_nsga3_converges_on_four_objectives():
    def evaluate_simplex(inputs):
        proportions = inputs[:, :4] + 0.01
        return proportions / proportions.sum(1, keepdim=True) * (1 + inputs[:, 4:])

    problem = Problem(Space((Variable(0, 1),) * 5), (MINIMIZE,) * 4)
    simulator = CheckingSimulator(problem, evaluate_simplex, a_posteriori=True)
    front = simulator.run_initial_search(budget=5000)
    assert len(front) > 100
    assert front.outcomes.sum(1).median() < 1.05


@pytest.mark.parametrize("a_posteriori", [False, True])
def test_replay_is_deterministic_when_interleaved_with_another_search(a_posteriori):
    original = CheckingSimulator(CUBE_PROBLEM, a_posteriori=a_posteriori)
    concurrent = CheckingSimulator(replace(CUBE_PROBLEM, seed=7), a_posteriori=a_posteriori)
    expected = original.run_initial_search(budget=900)
    expected_batches = iter(original.batches)

    def replay_batch(inputs):
        concurrent.run_initial_search(budget=200)
        assert torch.equal(inputs, next(expected_batches))
        return CheckingSimulator(CUBE_PROBLEM)(inputs)

    actual = drive(explore(CUBE_PROBLEM, budget=900, config=original.config), replay_batch)
    assert torch.equal(actual.inputs, expected.inputs)


def test_minimization_equals_maximization_of_negated_outcomes(initial_designs):
    problem = replace(CUBE_PROBLEM, objectives=(MAXIMIZE, MAXIMIZE))
    simulator = CheckingSimulator(problem, lambda inputs: -evaluate_arc(inputs))
    assert torch.equal(simulator.run_initial_search().inputs, initial_designs.inputs)


@pytest.mark.parametrize("budget", [0, 1, 70, 1000])
def test_evaluation_count_equals_budget(budget):
    simulator = CheckingSimulator(CUBE_PROBLEM)
    simulator.run_initial_search(budget=budget)
    assert sum(map(len, simulator.batches)) == budget


def test_search_reaches_both_bounds_of_integer_and_log_variables():
    space = Space((*[Variable(0, 255, step=1)] * 3, Variable(1e-3, 7.0, log=True)))
    simulator = CheckingSimulator(
        Problem(space, (MINIMIZE, MAXIMIZE)),
        lambda inputs: space.to_unit(inputs).sum(1, keepdim=True).repeat(1, 2),
    )
    front = simulator.run_initial_search()
    assert {(0, 0, 0, 1e-3), (255, 255, 255, 7.0)} <= to_row_set(front.inputs)


def test_search_finds_optimum_of_categorical_variables():
    space = Space((*[Variable.from_choice_count(12)] * 5, Variable(0, 1)))
    optimum = torch.tensor([3.0, 11, 0, 7, 5])
    simulator = CheckingSimulator(
        Problem(space, (MINIMIZE,)),
        lambda inputs: (inputs[:, :5] != optimum).sum(1, keepdim=True) + inputs[:, 5:],
    )
    assert simulator.run_initial_search().inputs.tolist() == [[3, 11, 0, 7, 5, 0]]


def test_small_space_is_enumerated_once_and_gives_exact_front():
    space = Space((Variable(0, 1, step=0.25), Variable(0, 0.9, step=0.1)))
    simulator = CheckingSimulator(
        Problem(space, (MINIMIZE, MINIMIZE)),
        lambda inputs: evaluate_arc(inputs) + inputs[:, 1:].sub(0.3).abs(),
    )
    front = simulator.run_initial_search()
    assert to_row_set(front.inputs) == {(index / 4, 0.3) for index in range(5)}
    simulator.run_elicitation(lambda options: -options.outcomes[:, 0], 100, front)
    assert [len(batch) for batch in simulator.batches] == [50]


def test_search_avoids_failure_region():
    def evaluate_with_failures(inputs):
        outcomes = torch.cat([evaluate_arc(inputs), inputs[:, :1]], 1)
        outcomes[inputs[:, 1] > 0.5, 0] = math.nan
        outcomes[inputs[:, 2] > 0.9, 2] = math.inf
        return outcomes

    simulator = CheckingSimulator(CUBE_PROBLEM, evaluate_with_failures)
    front = simulator.run_initial_search()
    assert front.outcomes.isfinite().all()
    assert torch.equal(front.outcomes[:, 2], front.inputs[:, 0])
    assert (simulator.batches[-1][:, 1] > 0.5).double().mean() < 0.15


@pytest.mark.parametrize("is_input_constraint", [True, False])
def test_search_explores_feasible_region_of_volume_1e_minus_6(is_input_constraint):
    def compute_violation(inputs):
        return ((inputs - 0.6).norm(dim=1) - 0.006).clamp(min=0)

    input_violation = compute_violation if is_input_constraint else None
    problem = replace(CUBE_PROBLEM, input_violation=input_violation)
    front = CheckingSimulator(problem, compute_violation=compute_violation).run_initial_search()
    assert front.feasible.all()
    assert front.inputs[:, 0].max() - front.inputs[:, 0].min() > 0.01


def test_search_finds_optimum_on_input_constraint_boundary():
    problem = Problem(
        CUBE_PROBLEM.space,
        (MAXIMIZE,),
        input_violation=lambda inputs: (inputs.sum(1) - 1).clamp(min=0),
    )
    simulator = CheckingSimulator(problem, lambda inputs: inputs.prod(1, keepdim=True))
    best = simulator.run_initial_search()
    assert best.inputs[0].tolist() == pytest.approx([1 / 3] * 3, abs=0.01)


def test_front_spans_linear_equality_constraint():
    def compute_violation(inputs):
        return ((inputs.sum(1) - 1).abs() - 1e-9).clamp(min=0)

    problem = replace(CUBE_PROBLEM, input_violation=compute_violation)
    front = CheckingSimulator(problem).run_initial_search()
    assert front.inputs[:, 0].min() < 0.1
    assert front.inputs[:, 0].max() > 0.9


def test_unsatisfiable_input_constraints_cause_no_evaluations():
    problem = replace(CUBE_PROBLEM, input_violation=lambda inputs: 1 + inputs[:, 0])
    simulator = CheckingSimulator(problem)
    assert len(simulator.run_initial_search()) == len(simulator.batches) == 0


def test_known_designs_are_reused_within_new_bounds(initial_designs):
    narrower_space = Space((Variable(0.5, 1), Variable(0, 1), Variable(0, 1)))
    simulator = CheckingSimulator(replace(CUBE_PROBLEM, space=narrower_space))
    front = simulator.run_initial_search(known_designs=initial_designs, budget=600)
    assert narrower_space.contains(front.inputs).all()
    assert to_row_set(front.inputs) & to_row_set(initial_designs.inputs)
    assert not to_row_set(simulator.evaluated_inputs) & to_row_set(initial_designs.inputs)


def test_paper_prior_keeps_sobol_sample_and_counts_variables_for_random_queries():
    simulator = CheckingSimulator(CUBE_PROBLEM, preferences=PreferenceConfig(Prior.PAPER))
    archive = simulator.run_initial_search()
    assert torch.equal(archive.inputs, simulator.evaluated_inputs)
    posterior = believe(CUBE_PROBLEM, archive, archive[:0], [], simulator.config)
    assert posterior.candidates.config.random_query_count == 8
