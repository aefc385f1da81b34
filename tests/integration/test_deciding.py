"""Answer types, stopping advice, explanations, groups and baselines, on both stores."""

import numpy as np
import pandas as pd
import pytest

from steelyard import errors
from tests.helpers.problems import (
    KNOWN_COVERAGE_SPEC,
    TABLE_SPEC,
    answer_queries,
    compute_cabin_utility,
    make_design_table,
)
from tests.helpers.processes import sqlite_only
from tests.helpers.studies import make_study_spec, simulate_quadratics


def compute_utilities(designs):
    return np.array([compute_cabin_utility(design.outcomes) for design in designs])


@sqlite_only
def test_rankings_of_four_options_find_best_row(client):
    table = make_design_table()
    session = client.create_session(TABLE_SPEC | {"preferences": {"options": 4}}, table)
    for _ in range(5):
        query = session.next_query()
        ranking = np.argsort(-compute_utilities(query.options))
        assert len(ranking) == 4
        assert session.submit_answer(query, ranking=ranking).best == ranking[0]
    outcomes = table.set_axis(["name", "cost", "comfort", "energy"], axis=1)
    best_utility = compute_cabin_utility(outcomes).max()
    assert compute_utilities(session.get_menu()).max() == pytest.approx(best_utility)
    with pytest.raises(errors.InvalidArgumentError, match="each position"):
        session.submit_answer(session.next_query(), ranking=[0, 0, 1, 2])
    session.update(options=3)
    assert len(session.next_query().options) == 3


def test_skipped_query_does_not_change_menu(client):
    session = client.create_session(TABLE_SPEC, make_design_table())
    prior_menu = session.get_menu(1)
    session.submit_answer(session.next_query(), skip=True)
    assert session.get_menu(1) == prior_menu


def test_skipped_and_tied_queries_are_not_repeated(client):
    session = client.create_session(TABLE_SPEC, make_design_table())
    shown_pairs = set()
    for verdict in ("skip", "same", "skip"):
        query = session.next_query()
        shown_pairs.add(frozenset(option.row for option in query.options))
        assert getattr(session.submit_answer(query, **{verdict: True}), verdict)
    assert len(shown_pairs) == 3


@sqlite_only
def test_explanation_reports_inconsistent_answer(client):
    session = client.create_session(TABLE_SPEC, make_design_table())
    queries = answer_queries(session, 14)
    session.undo(queries.pop(5))
    assert [answer.query for answer in session.answers()] == queries
    assert session.explain().conflicting_query_ids == []
    designs = session.list_designs()
    worst_index, *_, best_index = np.argsort(compute_utilities(designs))
    wrong_answer = session.add_comparison([designs[worst_index], designs[best_index]], best=0)
    assert session.explain().conflicting_query_ids[:1] == [wrong_answer.query.id]


def test_advice_and_explanation_reflect_answers(service_processes, client):
    session = client.create_session(TABLE_SPEC, make_design_table())
    assert not session.get_menu().advice.enough
    answer_queries(session, 16)
    menu, explanation = session.get_menu(), session.explain("cost")
    assert menu.advice.enough
    assert menu.advice.expected_regret < session.get_menu(1).advice.expected_regret
    assert sum(merit.chance_best for merit in menu.merits) > 0.5
    lowest_cost = min(design.outcomes["cost"] for design in menu)
    for design, merit in zip(menu, menu.merits, strict=True):
        assert merit.gives_up.get("cost", 0) == design.outcomes["cost"] - lowest_cost
    assert max(explanation.importance, key=explanation.importance.get) == "comfort"
    exchange_rate, true_rate = explanation.exchange_rates["comfort"], 2000 / 5
    assert exchange_rate.low < true_rate < exchange_rate.high
    assert "EUR of cost to you" in service_processes.run_cli("why", session.id)


def test_joint_menu_compromises_and_reports_disagreement(client):
    session = client.create_session(TABLE_SPEC, make_design_table())
    for person, comfort_weight in (("alice", 20), ("bob", 2000)):

        def compute_utility(outcomes, comfort_weight=comfort_weight):
            return comfort_weight * outcomes["comfort"] - outcomes["cost"]

        answer_queries(session.as_person(person), 8, compute_utility)
    menu = session.get_menu(1, joint="worst_off")
    assert menu.merits[0].satisfaction.keys() == {"alice", "bob"}
    assert min(menu.merits[0].satisfaction.values()) > 0
    assert menu[0].outcomes["cost"] < 2000
    assert menu[0].outcomes["comfort"] > 5
    assert "cost matters most to alice" in " ".join(menu.disagreements)


@sqlite_only
def test_risk_level_selects_low_variance_design(client):
    rows = [("risky", "good", 10), ("risky", "bad", 0), ("safe", "good", 3), ("safe", "bad", 3)]
    spec = {
        "uncertainties": [{"name": "year", "choices": ["good", "bad"], "weights": [8, 2]}],
        "objectives": [{"name": "profit", "goal": "maximize"}],
    }
    session = client.create_session(spec, pd.DataFrame(rows, columns=["plan", "year", "profit"]))
    assert session.get_menu(1)[0].inputs == {"plan": "risky"}
    session.update(risk_level=0.9)
    assert session.get_menu(1)[0].inputs == {"plan": "safe"}
    safe_design, risky_design = session.robust_analysis(order_by="utility_cvar").designs
    assert safe_design.inputs == {"plan": "safe"}
    assert safe_design.utility_cvar > risky_design.utility_cvar
    assert safe_design.expected_utility < risky_design.expected_utility


def test_table_baseline_may_violate_constraints(service_processes, client):
    table = make_design_table()
    baseline_row = table.loc[table["cost [EUR]"].idxmax()]
    overrides = {"constraints": ["cost < 2000"], "baseline": {"name": baseline_row["name"]}}
    session = client.create_session(TABLE_SPEC | overrides, table)
    assert session.next_query().baseline.outcomes["cost"] == baseline_row["cost [EUR]"]
    assert "Baseline" in service_processes.run_cli("menu", session.id)
    with pytest.raises(errors.InvalidArgumentError, match="fits 0"):
        session.update(baseline={"row": 999})
    session.update(baseline=None)
    assert session.get_menu().baseline is None


@sqlite_only
def test_search_evaluates_baseline_outside_bounds(client):
    session = client.create_session(KNOWN_COVERAGE_SPEC)
    session.update(baseline={"x": 2})
    assert session.next_query().baseline.outcomes["f"] == pytest.approx(4.083, abs=0.01)
    assert max(design.inputs["x"] for design in session.get_menu(32)) <= 1


def test_study_runs_baseline_first(client):
    session = client.create_session(make_study_spec(3, baseline={"x": 2}))
    session.run_simulator(simulate_quadratics)
    assert session.evaluations()[0].inputs == {"x": 2}
    assert session.get_menu().baseline.outcomes == simulate_quadratics({"x": 2})


def test_answers_guide_runs_and_confirm_menu_is_idempotent(client):
    spec = make_study_spec(8, uncertainties=KNOWN_COVERAGE_SPEC["uncertainties"])
    session = client.create_session(spec)
    with session.simulating(simulate_quadratics):
        answer_queries(session, 1, lambda outcomes: -outcomes["g"])
        session.run_simulator(simulate_quadratics)
    answer_queries(session, 4, lambda outcomes: -outcomes["g"])
    session.update(budget=12)
    session.run_simulator(simulate_quadratics)
    assert session.message.study.acquisition == "utility"
    menu = session.get_menu(2)
    assert menu[0].inputs["x"] == pytest.approx(0.75, abs=0.1)
    true_mean = 1 + (menu[0].inputs["x"] - 0.75) ** 2 + 0.5**2 / 12
    low, high = menu[0].intervals["g"]
    assert low < high
    assert (low, high) == pytest.approx((true_mean, true_mean), abs=0.03)

    for _ in range(2):
        session.confirm_menu(menu, scenarios=3)
        assert session.run_simulator(simulate_quadratics).finished == 12 + 6
    confirming_runs = session.evaluations()[12:]
    assert {run.inputs["x"] for run in confirming_runs} == {design.inputs["x"] for design in menu}
    assert len({run.inputs["u"] for run in confirming_runs}) == 3
