"""Menus, models and searches after changes to a session's spec, table and runs."""

import numpy as np
import pandas as pd
import pytest

from steelyard import errors
from tests.helpers.problems import TABLE_SPEC, answer_queries, make_design_table
from tests.helpers.processes import wait_until
from tests.helpers.studies import SIMULATED_OBJECTIVES, make_study_spec, simulate_quadratics

PUMP_VARIABLES = [
    {"name": "system", "choices": ["boiler", "pump"]},
    {"name": "size", "low": 4, "high": 8, "integer": True, "active_if": 'system == "pump"'},
    {"name": "fuel", "choices": ["gas", "wood"], "active_if": 'system == "boiler"'},
]
PUMP_DESIGNS = [{"system": "boiler", "fuel": fuel} for fuel in ("gas", "wood")] + [
    {"system": "pump", "size": size} for size in range(4, 9)
]


@pytest.fixture
def client(services_by_backend):
    return services_by_backend["sqlite"].owner_client


def make_priced_spec(price, **fields):
    objectives = [
        {"name": "bill", "goal": "minimize", "formula": f"{price} * energy"},
        {"name": "x", "goal": "minimize"},
    ]
    return {"variables": [{"name": "x", "low": 0, "high": 1}], "objectives": objectives} | fields


def simulate_energy(inputs):
    return {"energy": 2 - inputs["x"] + inputs.get("u", 0), "noise": inputs["x"] ** 2}


def simulate_heating(inputs):
    cost = inputs["size"] if inputs["system"] == "pump" else 1 + (inputs["fuel"] == "wood")
    return {"f": cost, "g": 1 / cost}


def create_imported_study(client, **fields):
    session = client.create_session(make_study_spec(0, **fields))
    runs = pd.DataFrame({"x": np.linspace(0, 1, 9)})
    session.import_runs(runs.assign(**simulate_quadratics(runs)))
    return session


def get_listed_outcomes(session, name):
    return {design.inputs["x"]: design.outcomes[name] for design in session.list_designs()}


def wait_for_study(session, run_count):
    wait_until(lambda: session.refresh().message.study.run_count == run_count)
    return session.message.study


def sort_designs(inputs):
    return sorted(sorted(row.items()) for row in inputs)


def test_menu_and_surrogate_follow_correction_exclusion_and_inclusion(client):
    session = create_imported_study(client)
    [run] = [run for run in session.evaluations() if run.inputs["x"] == 0.75]
    assert session.predict_outcomes(run.inputs).outcomes["f"] == pytest.approx(1.5625, abs=0.01)

    session.correct_run(run.id, outputs={"f": 0.5, "g": 0.5})
    assert get_listed_outcomes(session, "f")[0.75] < 1.5
    corrected_prediction = session.predict_outcomes(run.inputs).outcomes["f"]
    assert corrected_prediction < 1.5

    session.exclude_runs([run.id], "wrong template")
    assert 0.75 not in get_listed_outcomes(session, "f")
    assert all(design.inputs["x"] <= 0.5 for design in session.get_menu())
    assert session.predict_outcomes(run.inputs).outcomes["f"] == pytest.approx(1.5625, abs=0.01)
    assert min(wait_for_study(session, 8).cross_validation["f"].simulated) == 1

    session.include_runs([run.id])
    assert session.predict_outcomes(run.inputs).outcomes["f"] == pytest.approx(corrected_prediction)
    assert min(wait_for_study(session, 9).cross_validation["f"].simulated) == 0.5


@pytest.mark.parametrize("simulator", [{"speed": "slow", "budget": 7}, {"speed": "fast"}])
def test_designs_and_answers_follow_new_price(client, simulator):
    session = client.create_session(make_priced_spec(1, simulator=simulator))
    with session.simulating(simulate_energy) as wait_for_runs:
        if simulator["speed"] == "slow":
            wait_for_runs()
        answer_queries(session, 4, lambda outcomes: -outcomes["bill"])
        answer_count = len(session.answers())
        change = session.update_spec(make_priced_spec(10, simulator=simulator))
        menu = session.get_menu()
    assert change.kept_answer_count == answer_count > 0
    options = [option for answer in session.answers() for option in answer.query.options]
    for design in [*menu, *options]:
        assert design.outcomes["bill"] == pytest.approx(10 * (2 - design.inputs["x"]))
    assert menu[0].inputs["x"] > 0.7


def test_predicted_menu_follows_new_objective_and_uncertainty(client):
    def make_spec(high):
        uncertainties = [{"name": "u", "uniform": {"low": 0, "high": high}}]
        simulator = {"speed": "slow", "budget": 10}
        return make_priced_spec(1, uncertainties=uncertainties, simulator=simulator)

    session = client.create_session(make_spec(high=1))
    session.run_simulator(simulate_energy)
    answer_queries(session, 2, lambda outcomes: -outcomes["bill"])
    spec = make_spec(high=0.5)
    spec["objectives"].append({"name": "noise", "goal": "minimize"})
    assert session.update_spec(spec).kept_answer_count == 2
    for design in session.get_menu():
        x = design.inputs["x"]
        assert design.outcomes == pytest.approx({"bill": 2.25 - x, "x": x, "noise": x**2}, abs=0.02)
    wait_until(lambda: "noise" in session.refresh().message.study.accuracy)


def test_fast_simulator_reevaluates_means_when_uncertainty_is_removed(client):
    spec = make_priced_spec(1, simulator={"speed": "fast"})
    spec["variables"][0]["step"] = 0.25
    session = client.create_session(spec | {"uncertainties": [{"name": "u", "choices": [0, 2]}]})
    with session.simulating(simulate_energy):
        assert get_listed_outcomes(session, "bill")[1] == 2
        session.update_spec(spec)
        assert get_listed_outcomes(session, "bill") == {x / 4: 2 - x / 4 for x in range(5)}


def test_update_that_needs_replicates_is_rejected_without_budget(client):
    rng, simulator = np.random.default_rng(0), {"speed": "fast", "budget": 1500}
    session = client.create_session(make_priced_spec(1, simulator=simulator))
    session.run_simulator(lambda inputs: {"energy": rng.normal(2 - inputs["x"], 0.1)})
    with pytest.raises(errors.FailedPreconditionError, match="Raise the budget"):
        session.update_spec(make_priced_spec(10, simulator=simulator))
    assert session.get_menu(1)[0].intervals


def test_formula_search_follows_new_variable_and_direction(client):
    objectives = [{"name": "f", "goal": "minimize", "formula": "x"}]
    spec = {"variables": [{"name": "x", "low": 0, "high": 1}], "objectives": objectives}
    session = client.create_session(spec)
    assert session.get_menu(1)[0].outcomes == {"f": 0}
    spec["variables"].append({"name": "y", "choices": [1, 3]})
    objectives[0] |= {"goal": "maximize", "formula": "x * y"}
    session.update_spec(spec)
    assert session.get_menu(1)[0].inputs == {"x": 1, "y": 3}


def test_added_variable_keeps_runs_at_previous_value(client):
    session = create_imported_study(client)
    spec = make_study_spec(3)
    spec["variables"].append({"name": "y", "low": 0, "high": 1, "previous_value": 0.25})
    session.update_spec(spec)
    assert {design.inputs["y"] for design in session.get_menu()} == {0.25}
    assert {run.inputs["y"] for run in session.lease_runs(3)} != {0.25}


def test_menu_follows_replaced_table(client):
    table = make_design_table(20)
    session = client.create_session(TABLE_SPEC, table)
    answer_queries(session, 2)
    session.get_menu()
    table.loc[20] = ["palace", 1, 99, 1]
    session.replace_table(table)
    assert [design.inputs["name"] for design in session.get_menu()] == ["palace"]


def test_fork_diverges_and_never_reuses_run_id(client):
    session = client.create_session(make_study_spec(6))
    _, *reported_runs = session.lease_runs(3)
    for run in reported_runs:
        session.report_run(run.id, simulate_quadratics(run.inputs))
    original_outcomes = get_listed_outcomes(session, "f")
    doubled_objective = {"name": "f", "goal": "minimize", "formula": "2 * f"}
    spec = make_study_spec(6, objectives=[doubled_objective, SIMULATED_OBJECTIVES[1]])
    fork = client.fork_session(session.id, spec)
    fork.run_simulator(simulate_quadratics)
    fork_outcomes = get_listed_outcomes(fork, "f")
    assert len(fork_outcomes) == 6
    assert all(fork_outcomes[x] == 2 * value for x, value in original_outcomes.items())
    assert get_listed_outcomes(session, "f") == original_outcomes


def test_enqueued_retried_and_cancelled_runs_reach_archive(client):
    session = client.create_session(make_study_spec(2))
    runs = session.enqueue_runs([{"x": 0.1}, {"x": 0.3}, {"x": 0.2}])
    session.cancel_runs([runs[2].id])
    first_run, second_run = session.lease_runs(2)
    session.report_run(first_run.id, simulate_quadratics(first_run.inputs))
    session.report_run(second_run.id, failure="The disk is full.")
    assert get_listed_outcomes(session, "f").keys() == {0.1}
    session.retry_runs()
    session.run_simulator(simulate_quadratics)
    assert get_listed_outcomes(session, "f").keys() == {0.1, 0.3}


def test_menu_uses_only_runs_with_current_model_tag(client):
    session = client.create_session(make_study_spec(3))
    session.run_simulator(lambda _: {"f": 0, "g": 0}, model_tag="draft")
    assert set(get_listed_outcomes(session, "f").values()) == {0}
    spec = make_study_spec(6)
    spec["simulator"]["model_tag"] = "final"
    session.update_spec(spec)
    assert session.get_menu() == []
    session.run_simulator(simulate_quadratics, model_tag="final")
    outcomes = get_listed_outcomes(session, "f")
    assert len(outcomes) == 3
    assert outcomes == {x: 1 + x**2 for x in outcomes}


@pytest.mark.parametrize("simulator", [{"speed": "slow", "budget": 30}, {"speed": "fast"}])
def test_inactive_variables_are_absent_and_designs_are_distinct(client, simulator):
    spec = make_study_spec(0, variables=PUMP_VARIABLES, simulator=simulator)
    session = client.create_session(spec | {"baseline": PUMP_DESIGNS[0]})
    received_inputs = []

    def record_and_simulate(inputs):
        received_inputs.append(dict(inputs))
        return simulate_heating(inputs)

    with session.simulating(record_and_simulate) as wait_for_runs:
        wait_for_runs()
        assert all(inputs in PUMP_DESIGNS for inputs in received_inputs)
        if simulator["speed"] == "slow":
            assert len(received_inputs) == len(PUMP_DESIGNS)
    with session.simulating(simulate_heating):
        query, menu = session.next_query(), session.get_menu(7)
        analysis = session.robust_analysis()
        prediction = session.predict_outcomes(PUMP_DESIGNS[1])
    for designs in (menu, session.list_designs(), analysis.designs):
        assert sort_designs(design.inputs for design in designs) == sort_designs(PUMP_DESIGNS)
    assert all(option.inputs in PUMP_DESIGNS for option in query.options)
    assert menu.baseline.inputs == PUMP_DESIGNS[0]
    assert prediction.inputs == PUMP_DESIGNS[1]
    assert prediction.outcomes["f"] == pytest.approx(2, abs=0.5)


def test_formula_search_optimizes_active_variable_only(client):
    variables = [PUMP_VARIABLES[0], PUMP_VARIABLES[1] | {"integer": False}]
    formula = '(size - 5.5) ** 2 + 2 if system == "pump" else 3'
    objectives = [
        {"name": "f", "goal": "minimize", "formula": formula},
        {"name": "cost", "goal": "minimize", "formula": "1 + size"},
    ]
    session = client.create_session({"variables": variables, "objectives": objectives})
    answer_queries(session, 4, lambda outcomes: -outcomes["f"])
    designs = session.list_designs()
    assert [design.inputs for design in designs if design.outcomes["cost"] == 1] == [
        {"system": "boiler"}
    ]
    assert session.get_menu(1)[0].inputs["size"] == pytest.approx(5.5, abs=0.3)
