"""Table sessions through the SDK, on both stores."""

import numpy as np
import pandas as pd
import pytest

from steelyard import Query, errors
from tests.helpers.problems import (
    TABLE_SPEC,
    answer_queries,
    compute_cabin_utility,
    make_design_table,
)

COST_COMFORT_OBJECTIVES = TABLE_SPEC["objectives"][:2]


def get_design_names(designs):
    return [design.inputs["name"] for design in designs]


def test_menu_contains_best_row_after_twelve_answers(client):
    table = make_design_table()
    session = client.create_session(TABLE_SPEC, table)
    assert len(session.get_menu(size=4)) == 4
    queries = answer_queries(session, 12)
    assert [answer.query for answer in session.answers()] == queries
    outcomes = table.set_axis(["name", "cost", "comfort", "energy"], axis=1)
    best_name = table["name"][compute_cabin_utility(outcomes).idxmax()]
    assert best_name in get_design_names(session.get_menu(size=4))
    units = [objective.get("unit") for objective in session.spec["objectives"]]
    assert units == ["EUR", None, "kWh"]


def test_outcomes_keep_original_units_and_signs(client, tmp_path):
    table = make_design_table(10)
    table.to_csv(tmp_path / "cabins.csv", index=False)
    design = client.create_session(TABLE_SPEC, tmp_path / "cabins.csv").next_query().options[0]
    row = table.iloc[design.row - 2]
    assert design.inputs == {"name": row["name"]}
    assert list(design.outcomes.values()) == row.tolist()[1:]


def test_queries_are_invariant_to_scale_sign_and_row_order(client):
    table = make_design_table()
    transformed_table = table.sample(frac=1, random_state=1)
    transformed_table["cost [EUR]"] *= -100
    objectives = [{"name": "cost", "goal": "maximize"}, *TABLE_SPEC["objectives"][1:]]
    session = client.create_session(TABLE_SPEC, table)
    transformed_session = client.create_session({"objectives": objectives}, transformed_table)
    assert len(answer_queries(session, 5)) == 5
    for answer in session.answers():
        query = transformed_session.next_query()
        assert get_design_names(query.options) == get_design_names(answer.query.options)
        transformed_session.submit_answer(query, answer.best)
    assert get_design_names(transformed_session.get_menu()) == get_design_names(session.get_menu())


def test_undo_reopens_query_and_removes_answer(client):
    session = client.create_session(TABLE_SPEC, make_design_table())
    with pytest.raises(errors.FailedPreconditionError, match="no answer"):
        session.undo()
    answer_queries(session, 2)
    query, menu = session.next_query(), session.get_menu()
    session.submit_answer(query, 0)
    next_query = session.next_query()
    assert session.undo().query == session.next_query() == query
    assert (len(session.answers()), session.get_menu()) == (2, menu)
    session.submit_answer(query, 0)
    assert session.next_query().options == next_query.options


def test_invalid_answers_are_rejected_and_not_stored(client):
    session = client.create_session(TABLE_SPEC, make_design_table())
    query = session.next_query()
    for invalid_index in (2, -1, "0", None, 2**40):
        with pytest.raises(errors.InvalidArgumentError, match="best"):
            session.submit_answer(query, invalid_index)
    with pytest.raises(errors.NotFoundError):
        session.submit_answer(Query("999", []), 0)
    assert session.answers() == []
    assert session.submit_answer(query, np.int64(0)) == session.submit_answer(query, 0)
    with pytest.raises(errors.FailedPreconditionError, match="already answered"):
        session.submit_answer(query, 1)
    assert [answer.best for answer in session.answers()] == [0]


def test_small_table_exhausts_queries_without_repeats(client):
    session = client.create_session(TABLE_SPEC, make_design_table(10))
    pairs = [frozenset(get_design_names(query.options)) for query in answer_queries(session, 100)]
    assert len(set(pairs)) == len(pairs) > 0
    assert session.next_query() is None
    assert "Nothing is left to ask" in session.finished


@pytest.mark.parametrize(
    ("cost", "comfort", "expected_note"),
    [([1], [9], "Only one design"), ([1, 2, 3], [9, 5, 7], "at least as good as every other")],
)
def test_single_nondominated_row_needs_no_query(client, cost, comfort, expected_note):
    table = pd.DataFrame({"cost": cost, "comfort": comfort})
    session = client.create_session({"objectives": COST_COMFORT_OBJECTIVES}, table)
    assert session.next_query() is None
    menu = session.get_menu()
    assert [design.outcomes for design in menu] == [{"cost": 1, "comfort": 9}]
    assert expected_note in menu.notes[0]


def test_random_answers_add_inconsistency_note(client):
    session = client.create_session(TABLE_SPEC, make_design_table())
    rng = np.random.default_rng(0)
    answer_queries(session, 30, lambda _: rng.random())
    menu = session.get_menu()
    assert len(menu) == 4
    assert "conflict" in " ".join(menu.notes)


def test_constraints_filter_rows_and_update_keeps_answers(client):
    table = make_design_table()
    session = client.create_session(TABLE_SPEC | {"constraints": ["cost <= 2000"]}, table)
    assert session.message.table.excluded_count == (table["cost [EUR]"] > 2000).sum()
    options = [option for query in answer_queries(session, 3) for option in query.options]
    assert max(design.outcomes["cost"] for design in [*options, *session.get_menu(32)]) <= 2000
    session.update(constraints=["cost > 2000", 'name != "cabin 0"'])
    assert len(session.answers()) == 3
    updated_designs = [*session.next_query().options, *session.get_menu(32)]
    assert min(design.outcomes["cost"] for design in updated_designs) > 2000
    with pytest.raises(errors.InvalidArgumentError, match="None of the 120"):
        session.update(constraints=["cost < 5"])


def test_incomplete_rows_are_excluded_with_reasons(client):
    table = pd.DataFrame({"cost": [1, None, 3, 0], "comfort": [1, 2, 3, 0]})
    ratio = {"name": "ratio", "goal": "maximize", "formula": "comfort / cost"}
    session = client.create_session({"objectives": [*COST_COMFORT_OBJECTIVES, ratio]}, table)
    assert list(session.set_aside.values()) == [
        'it has no "cost"',
        'the formula for "ratio" is undefined',
    ]
    assert {design.outcomes["cost"] for design in session.get_menu()} == {1, 3}


def test_table_larger_than_grpc_message_limit_is_uploaded(client):
    remarks = [f"{index} " + "long " * 400 for index in range(3000)]
    session = client.create_session(TABLE_SPEC, make_design_table(3000).assign(remarks=remarks))
    assert session.message.table.row_count == 3000
    for design in session.get_menu():
        assert design.inputs["remarks"].split()[0] == design.inputs["name"].split()[1]


def test_answers_and_menus_are_separate_for_each_person(client):
    session = client.create_session(TABLE_SPEC, make_design_table())
    alice, bob = session.as_person("alice"), session.as_person("bob")
    answer_queries(alice, 6, lambda outcomes: -outcomes["cost"])
    answer_queries(bob, 5, lambda outcomes: outcomes["comfort"])
    assert [len(view.answers()) for view in (session, alice, bob)] == [0, 6, 5]
    assert alice.get_menu(1)[0].outcomes["cost"] < 1300
    assert bob.get_menu(1)[0].outcomes["comfort"] > 8.5


def test_a_priori_menu_follows_weights(client):
    objectives = [
        objective | {"weight": weight}
        for objective, weight in zip(TABLE_SPEC["objectives"], (1, 20, 1), strict=True)
    ]
    spec = {"objectives": objectives, "preferences": {"mode": "a_priori"}}
    session = client.create_session(spec, make_design_table())
    assert session.next_query() is None
    assert session.get_menu(1)[0].outcomes["comfort"] > 9


def test_a_priori_menu_follows_inherited_answers(client):
    source_session = client.create_session(TABLE_SPEC, make_design_table())
    answer_queries(source_session, 6, lambda outcomes: -outcomes["cost"])
    spec = TABLE_SPEC | {"preferences": {"mode": "a_priori", "answers_from": source_session.id}}
    session = client.create_session(spec, make_design_table(seed=1))
    source_session.delete()
    assert session.get_menu(1)[0].outcomes["cost"] < 1300


def test_utility_over_table_inputs_finds_best_row(client):
    rows = [{"hue": hue, "finish": finish} for hue in range(20) for finish in ("matt", "gloss")]
    spec = {"variables": [{"name": "hue"}, {"name": "finish"}]}
    session = client.create_session(spec, pd.DataFrame(rows))
    for _ in range(15):
        if query := session.next_query():
            losses = [
                abs(option.inputs["hue"] - 6) + 5 * (option.inputs["finish"] == "matt")
                for option in query.options
            ]
            session.submit_answer(query, np.argmin(losses))
    assert {"hue": 6, "finish": "gloss"} in [design.inputs for design in session.get_menu()]


def test_session_is_listed_resumed_and_deleted(client):
    table = make_design_table(seed=7)
    session = client.create_session(TABLE_SPEC, table, resume=True)
    answer_queries(session, 1)
    assert len(client.create_session(TABLE_SPEC, table, resume=True).answers()) == 1
    assert session.id in [listed.id for listed in client.list_sessions()]
    session.delete()
    assert session.id not in [listed.id for listed in client.list_sessions()]
    with pytest.raises(errors.NotFoundError):
        session.next_query()
    recreated_session = client.create_session(TABLE_SPEC, table, resume=True)
    assert (recreated_session.id, recreated_session.answers()) == (session.id, [])
    assert recreated_session.next_query() is not None
