"""Stated preferences, added comparisons, random answers and group votes, through the service."""

import pandas as pd
import pytest

from tests.helpers.problems import (
    TABLE_SPEC,
    answer_queries,
    compute_cabin_utility,
    make_design_table,
)
from tests.helpers.processes import sqlite_only

pytestmark = sqlite_only

COMFORTABLE = {"cost": 1800, "comfort": 4, "energy": 500}
CHEAP = {"cost": 1200, "comfort": 2, "energy": 500}


def create_cabin_session(client, **preferences):
    return client.create_session(TABLE_SPEC | {"preferences": preferences}, make_design_table())


def test_exchange_rates_select_best_row_without_answers(client):
    rates = [
        {"objective": "comfort", "rate": 400, "reference_objective": "cost"},
        {"objective": "energy", "rate": 2, "reference_objective": "cost"},
    ]
    [design] = create_cabin_session(client, exchange_rates=rates).get_menu(size=1)
    table = make_design_table().set_axis(["name", "cost", "comfort", "energy"], axis=1)
    assert (compute_cabin_utility(table) > compute_cabin_utility(design.outcomes) + 1e-9).sum() < 3


def test_importance_order_moves_menu(client):
    by_cost, by_comfort = (
        create_cabin_session(client, importance_order=order).get_menu(size=1)[0].outcomes
        for order in (["cost", "energy", "comfort"], ["comfort", "energy", "cost"])
    )
    assert by_cost["cost"] < by_comfort["cost"]
    assert by_cost["comfort"] < by_comfort["comfort"]


def test_added_comparisons_are_signal_although_winner_always_comes_first(client):
    session = create_cabin_session(client)
    for index in range(8):
        session.add_comparison([CHEAP | {"cost": 1200 + 60 * index}, COMFORTABLE], best=0)
    cheap_probability, other_probability = session.predict_choice_probabilities(
        [CHEAP, COMFORTABLE]
    )
    assert cheap_probability > 0.85
    assert cheap_probability + other_probability == pytest.approx(1)
    assert session.get_menu().advice.has_signal
    unanswered = session.as_person("newcomer").predict_choice_probabilities([CHEAP, COMFORTABLE])
    assert unanswered[0] < cheap_probability - 0.1


def test_choosing_one_side_is_reported_as_no_signal(client):
    session = create_cabin_session(client)
    for _ in range(12):
        session.submit_answer(session.next_query(), best=1)
    advice = session.get_menu().advice
    assert (advice.enough, advice.has_signal) == (False, False)
    assert "no signal" in advice.text


def test_skip_gives_no_vote_and_joint_results_speak_of_group(client):
    session = create_cabin_session(client)
    answer_queries(session.as_person("buyer"), 5, lambda outcomes: -outcomes["cost"])
    answer_queries(session.as_person("tenant"), 5, lambda outcomes: outcomes["comfort"])
    expected = session.get_menu(joint="mean")
    visitor = session.as_person("visitor")
    visitor.submit_answer(visitor.next_query(), skip=True)
    menu = session.get_menu(joint="mean")
    assert list(menu) == list(expected)
    assert menu.merits[0].satisfaction.keys() == {"buyer", "tenant"}
    assert "the group's best" in menu.advice.text
    importance = session.explain(joint="mean").importance
    assert min(importance["cost"].value, importance["comfort"].value) > importance["energy"].value


def test_row_on_target_removes_rows_on_both_sides(client):
    table = pd.DataFrame(
        {"name": list("pqrst"), "heat": [20, 19, 22, 21, 25], "cost": [5, 6, 7, 8, 2]}
    )
    objectives = [{"name": "heat", "target": 20}, {"name": "cost", "goal": "minimize"}]
    menu = client.create_session({"objectives": objectives}, table).get_menu(size=5)
    assert {design.inputs["name"] for design in menu} == {"p", "t"}
    assert "heat" in menu.ranking_reason
