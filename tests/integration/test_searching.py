"""Searches over formulas and fast simulators, on both stores."""

import math

import numpy as np
import pytest
from pymoo.problems import get_problem

from steelyard import errors
from tests.helpers.problems import answer_queries
from tests.helpers.processes import sqlite_only

# The Pareto front is the quarter of the unit circle, where the radius is 1.
VARIABLES = [
    {"name": "angle", "low": 0, "high": 1.5707},
    {"name": "waste", "low": 0.001, "high": 1, "log": True},
    {"name": "bolts", "low": 0, "high": 9, "integer": True},
    {"name": "metal", "choices": ["lead", "steel"]},
]
RADIUS_FORMULA = '(1.001 - waste - abs(bolts - 9) / 10 - (0.2 if metal == "lead" else 0))'


def make_circle_spec(radius_formula):
    objectives = [
        {"name": "f", "goal": "maximize", "formula": f"{radius_formula} * cos(angle)"},
        {"name": "g", "goal": "maximize", "formula": f"{radius_formula} * sin(angle)"},
    ]
    return {"variables": VARIABLES, "objectives": objectives}


def make_simulator_spec(**simulator_fields):
    return make_circle_spec("radius") | {"simulator": {"speed": "fast", **simulator_fields}}


FORMULA_SPEC = make_circle_spec(RADIUS_FORMULA)
DISCRETE_SPEC = {
    "variables": [{"name": "n", "low": 0, "high": 10, "integer": True}],
    "uncertainties": [{"name": "u", "choices": [0, 1]}],
    "objectives": [{"name": "n", "goal": "minimize"}, {"name": "gain", "goal": "maximize"}],
    "simulator": {"speed": "fast"},
}


def simulate_radius(inputs):
    lead_penalty = 0.2 * (inputs["metal"] == "lead")
    return {"radius": 1.001 - inputs["waste"] - abs(inputs["bolts"] - 9) / 10 - lead_penalty}


def simulate_gain(inputs):
    return {"gain": inputs["n"] + inputs["u"]}


def compute_utility(outcomes):
    """Return a linear utility whose maximum on the Pareto front is 5."""
    return 3 * outcomes["f"] + 4 * outcomes["g"]


def get_inputs(designs):
    return [design.inputs for design in designs]


@sqlite_only
def test_formula_search_converges_to_best_design(client):
    session = client.create_session(FORMULA_SPEC)
    answer_queries(session, 10, compute_utility)
    [best_design] = session.get_menu(1)
    assert compute_utility(best_design.outcomes) > 4.98
    assert (best_design.inputs["bolts"], best_design.inputs["metal"]) == (9, "steel")
    assert isinstance(best_design.inputs["bolts"], int)


@pytest.mark.parametrize("vectorized", [False, True])
def test_fast_simulator_gives_same_queries_as_formulas(client, vectorized):
    expected_queries = answer_queries(client.create_session(FORMULA_SPEC), 2, compute_utility)
    session = client.create_session(make_simulator_spec())
    with session.simulating(simulate_radius, vectorised=vectorized, parallel=2):
        queries = answer_queries(session, 2, compute_utility)
    for query, expected_query in zip(queries, expected_queries, strict=True):
        assert get_inputs(query.options) == get_inputs(expected_query.options)
        assert query.options[0].details == pytest.approx(simulate_radius(query.options[0].inputs))


def test_search_is_reproducible_after_undo(client):
    session = client.create_session(FORMULA_SPEC)
    answer_queries(session, 2, compute_utility)
    expected_query = session.next_query()
    retracted_answer = session.undo()
    session.submit_answer(retracted_answer.query, retracted_answer.best)
    assert session.next_query().options == expected_query.options


def test_updating_bounds_and_constraints_keeps_answers(client):
    session = client.create_session(FORMULA_SPEC)
    answer_queries(session, 6, compute_utility)
    numeric_variables = [*VARIABLES[:2], {"name": "bolts", "low": 0, "high": 5, "integer": True}]
    variables = [*numeric_variables, {"name": "metal", "choices": ["lead"]}]
    session.update(variables=variables, constraints=["g <= 0.2"])
    assert len(session.answers()) == 6
    for design in [*session.next_query().options, *session.get_menu()]:
        assert (design.inputs["bolts"], design.inputs["metal"]) == (5, "lead")
        assert design.outcomes["g"] <= 0.2
    answer_queries(session, 3, compute_utility)
    assert session.get_menu(1)[0].outcomes["g"] > 0.15
    with pytest.raises(errors.InvalidArgumentError, match="names, order and kinds"):
        session.update(variables=numeric_variables)


@sqlite_only
def test_menu_excludes_undefined_and_infeasible_inputs(client):
    spec = {
        "variables": [{"name": "x", "low": -1, "high": 1}, {"name": "y", "low": 0, "high": 1}],
        "objectives": [
            {"name": "twice", "goal": "maximize", "formula": "2 * root"},
            {"name": "root", "goal": "maximize", "formula": "sqrt(x)"},
            {"name": "y", "goal": "maximize"},
        ],
        "constraints": ["x + y <= pi / 4"],
    }
    menu = client.create_session(spec).get_menu(32)
    assert len(menu) == 32
    for design in menu:
        assert design.outcomes["twice"] == 2 * math.sqrt(design.inputs["x"])
        assert design.inputs["x"] + design.inputs["y"] <= math.pi / 4


@sqlite_only
def test_infeasible_problem_gives_empty_menu_with_note(client):
    session = client.create_session(FORMULA_SPEC | {"constraints": ["f >= 2"]})
    assert session.next_query() is None
    menu = session.get_menu()
    assert menu == []
    assert "No feasible design" in menu.notes[0]


@sqlite_only
def test_search_converges_to_target(client):
    spec = {
        "variables": [{"name": "x", "low": 0, "high": 40}],
        "objectives": [{"name": "temperature", "target": 21, "formula": "x"}],
    }
    session = client.create_session(spec)
    answer_queries(session, 4, lambda outcomes: -abs(outcomes["temperature"] - 21))
    assert session.get_menu(1)[0].inputs["x"] == pytest.approx(21, abs=1)


@sqlite_only
def test_utility_over_inputs_converges_without_objectives(client):
    variables = [{"name": name, "low": 0, "high": 1} for name in "xy"]
    session, optimum = client.create_session({"variables": variables}), (0.3, 0.7)
    for _ in range(20):
        query = session.next_query()
        distances = [math.dist(option.inputs.values(), optimum) for option in query.options]
        session.submit_answer(query, np.argmin(distances))
    assert math.dist(session.get_menu(1)[0].inputs.values(), optimum) < 0.15


@pytest.mark.parametrize(
    "preferences",
    [
        {"mode": "a_posteriori"},
        {"prior": "paper", "monotonicity": True},
        {"prior": "paper", "utility_over": "decisions"},
    ],
)
@sqlite_only
def test_paper_variants_recommend_better_than_median_option(client, preferences):
    session = client.create_session(FORMULA_SPEC | {"preferences": preferences})
    queries = answer_queries(session, 10, compute_utility)
    utilities = [compute_utility(option.outcomes) for query in queries for option in query.options]
    assert len(utilities) == 20
    menu_utilities = [compute_utility(design.outcomes) for design in session.get_menu()]
    assert max(menu_utilities) > np.median(utilities)


@sqlite_only
def test_small_space_is_enumerated(client):
    spec = {
        "variables": [
            {"name": "n", "low": 1, "high": 5, "integer": True},
            {"name": "on", "choices": [True, False]},
        ],
        "objectives": [{"name": "n", "goal": "minimize"}, {"name": "gain", "goal": "maximize"}],
        "simulator": {"speed": "fast"},
    }
    evaluated_inputs = []

    def simulate_with_pole(inputs):
        evaluated_inputs.append((inputs["n"], inputs["on"]))
        return {"gain": inputs["on"] / (inputs["n"] - 3) ** 2 + inputs["n"]}

    session = client.create_session(spec)
    progress = session.run_simulator(simulate_with_pole)
    # A few designs are repeated, to detect noise and sporadic failures.
    assert set(evaluated_inputs) == {(n, on) for n in range(1, 6) for on in (False, True)}
    assert {type(on) for _, on in evaluated_inputs} == {bool}
    assert progress.finished == len(evaluated_inputs) < 50
    assert progress.failed == sum(n == 3 for n, _ in evaluated_inputs)
    assert "ZeroDivisionError" in progress.last_failure
    assert session.next_query() is not None


def test_queries_continue_after_budget_is_spent(client):
    session = client.create_session(make_simulator_spec(budget=700))
    assert 600 < session.run_simulator(simulate_radius, vectorised=True).finished <= 700
    assert len(answer_queries(session, 3, compute_utility)) == 3


def test_failing_design_does_not_fail_vectorized_batch(client):
    def simulate_with_failures(inputs):
        if (inputs["bolts"] == 0).any():
            raise ValueError("bolts must be positive")
        return simulate_radius(inputs)

    session = client.create_session(make_simulator_spec(budget=200))
    progress = session.run_simulator(simulate_with_failures, vectorised=True)
    assert 0 < progress.failed < progress.finished / 4


def test_missing_simulator_is_reported(client):
    session = client.create_session(make_simulator_spec())
    with pytest.raises(errors.DeadlineExceededError, match="waits for a simulator"):
        session.next_query(timeout=0.3)
    assert "waits for a simulator" in session.get_menu(timeout=0.3).notes[0]


@sqlite_only
def test_pymoo_session_matches_problem_evaluation(client):
    problem = get_problem("bnh")
    session = client.create_pymoo_session(problem, seed=3)
    answer_queries(session, 2, lambda outcomes: -outcomes["f1"] - outcomes["f2"])
    menu = session.get_menu()
    assert len(menu) == 4
    for design in menu:
        objectives, constraints = problem.evaluate(np.array(list(design.inputs.values())))
        assert list(design.outcomes.values()) == pytest.approx(objectives)
        assert (constraints <= 0).all()


def test_background_simulator_serves_updates_and_analyses(client):
    session = client.create_session(DISCRETE_SPEC)
    with session.simulating(simulate_gain):
        answer_queries(session, 1, lambda outcomes: outcomes["gain"])
        session.update(constraints=["gain <= 5"])
        session.undo()
        assert all(option.inputs["n"] <= 4 for option in session.next_query(60).options)
        assert len(session.robust_analysis(timeout=60).designs) == 11


def test_update_restarts_search_in_which_every_design_failed(client):
    session = client.create_session(DISCRETE_SPEC)
    progress = session.run_simulator(lambda _: {"misspelled_gain": 1}, max_consecutive_failures=0)
    assert progress.failed == progress.finished >= 22
    session.update(name="retry")
    session.run_simulator(simulate_gain)
    assert len(session.get_menu()) == 4


def test_spent_budget_rejects_update_and_analysis(client):
    session = client.create_session(DISCRETE_SPEC | {"simulator": {"speed": "fast", "budget": 30}})
    session.run_simulator(simulate_gain)
    with pytest.raises(errors.FailedPreconditionError, match="Raise the budget"):
        session.update(constraints=["gain <= 5"])
    with pytest.raises(errors.FailedPreconditionError, match="22 evaluations"):
        session.robust_analysis()
    assert len(session.get_menu()) == 4
