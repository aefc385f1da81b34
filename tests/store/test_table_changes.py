"""Answers follow their designs when the spec or the table of a session changes."""

import numpy as np
import pytest

from steelyard import errors
from tests.store.driver import build_table, minimize

SPEC = {"objectives": minimize("cost", "mass")}
COLUMNS = {
    "name": ["oak", "pine", "steel", "glass"],
    "cost": [40.0, 25.0, 60.0, 75.0],
    "mass": [9.0, 12.0, 7.0, 5.0],
    "noise": [31.0, 35.0, 44.0, 38.0],
}


def select_rows(columns, indices):
    return build_table(**{name: np.array(cells)[indices] for name, cells in columns.items()})


@pytest.fixture
def session(start_session):
    """A session with one answer, about oak and steel."""
    session = start_session(SPEC, build_table(**COLUMNS))
    session.compare_rows(0, 2)
    return session


def test_added_objectives_get_values_of_compared_rows(session):
    change = session.update_spec({"objectives": minimize("cost", "noise", total="cost + 2 * mass")})
    assert (change.kept_answer_count, change.dropped_answer_count) == (1, 0)
    assert session.get_answer_outcomes("noise") == [[31, 44]]
    assert session.get_answer_outcomes("total") == [[58, 74]]
    assert set(change.notes) == {
        'Removed the objective "mass".',
        'Added the objective "noise".',
        'Added the objective "total".',
    }
    assert session.state.history[-1].description == " ".join(change.notes)


def test_redirected_objective_keeps_answer_and_withdraws_open_query(session):
    [answer] = session.state.answers
    session.open_query(answer.query.options)
    change = session.update_spec(
        {"objectives": [*minimize("cost"), {"name": "mass", "goal": "maximize"}]}
    )
    assert change.notes == ['Changed goal of the objective "mass" from "minimize" to "maximize".']
    assert session.state.answers == [answer]
    assert session.state.get_open_query("") is None


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("label", [["oak", "pine", "steel", "glass"], [7, 8, 9, 10]])
def test_answer_follows_rows_of_shuffled_and_corrected_table(start_session, label, seed):
    columns = COLUMNS | {"name": label}
    session = start_session(SPEC, build_table(**columns))
    session.compare_rows(0, 2)
    order = np.random.default_rng(seed).permutation(4)
    corrected_columns = columns | {"cost": [41.0, 26.0, 61.0, 76.0], "noise": [1.0, 2.0, 3.0, 4.0]}

    session.replace_table(select_rows(corrected_columns, order))

    assert session.get_answer_outcomes("cost") == [[41, 61]]
    rows = [option.row for option in session.state.answers[0].query.options]
    assert [order[row - 1] for row in rows] == [0, 2]


@pytest.mark.parametrize("inputs", [{}, {"width": [3, 5, 8, 9], "height": [2, 4, 6, 7]}])
def test_answer_does_not_follow_a_renumbered_index(start_session, inputs):
    columns = {"index": [0, 1, 2, 3], **inputs, "cost": COLUMNS["cost"], "mass": COLUMNS["mass"]}
    session = start_session(SPEC, build_table(**columns))
    session.compare_rows(0, 2)
    session.replace_table(select_rows(columns | {"index": [2, 3, 1, 0]}, [3, 2, 0, 1]))
    assert session.get_answer_outcomes("cost") == [[40, 60]]


@pytest.mark.parametrize("inputs", [{}, {"width": [3, 5, 8, 9]}])
def test_removed_row_is_not_confused_with_the_row_that_takes_its_index(start_session, inputs):
    columns = {"index": [0, 1, 2, 3], **inputs, "cost": COLUMNS["cost"], "mass": COLUMNS["mass"]}
    session = start_session(SPEC, build_table(**columns))
    session.compare_rows(0, 2)
    session.replace_table(select_rows(columns | {"index": [9, 0, 1, 2]}, [1, 2, 3]))
    assert session.get_answer_outcomes("cost") == [[40, 60]]


def test_rows_without_identifying_columns_are_matched_by_number(start_session):
    session = start_session(SPEC, build_table(cost=COLUMNS["cost"], mass=COLUMNS["mass"]))
    session.compare_rows(0, 2)
    session.replace_table(build_table(cost=[44.0, 25.0, 66.0, 75.0], mass=COLUMNS["mass"]))
    assert session.get_answer_outcomes("cost") == [[44, 66]]


def test_removed_row_of_a_grid_is_not_confused_with_its_neighbor(start_session):
    columns = {"a": [1, 1, 2, 2], "b": [1, 2, 1, 2], "cost": [4, 3, 2, 1], "mass": [5, 5, 6, 7]}
    spec = SPEC | {"variables": [{"name": "a"}, {"name": "b"}]}
    session = start_session(spec, build_table(**columns))
    session.compare_rows(0, 3)
    change = session.replace_table(select_rows(columns, [1, 2, 3]))
    assert session.get_answer_outcomes("cost") == [[4, 1]]
    assert "Kept 1 answer about rows that the new table lacks" in change.notes[-1]


def test_answer_about_removed_row_is_dropped_with_new_unit_and_later_restored(start_session):
    def with_cost_unit(table, unit):
        table.columns[1].unit = unit
        return table

    session = start_session(SPEC, with_cost_unit(build_table(**COLUMNS), "EUR"))
    session.compare_rows(0, 2)
    session.compare_rows(1, 3)
    in_cents = COLUMNS | {"cost": [4000, 2500, 6000, 7500]}

    change = session.replace_table(with_cost_unit(select_rows(in_cents, [1, 2, 3]), "cent"))
    assert (change.kept_answer_count, change.dropped_answer_count) == (1, 1)
    assert change.session.spec.objectives[0].unit == "cent"
    assert session.get_answer_outcomes("cost") == [[2500, 7500]]

    session.replace_table(with_cost_unit(build_table(**in_cents), "cent"))
    assert session.get_answer_outcomes("cost") == [[4000, 6000], [2500, 7500]]


def test_row_numbers_in_spec_follow_their_rows(start_session):
    session = start_session(
        SPEC | {"baseline": {"row": 1}, "keep_rows": [2, 3]}, build_table(**COLUMNS)
    )
    spec = session.replace_table(select_rows(COLUMNS, [3, 2, 0])).session.spec
    assert (spec.baseline["row"].number_value, list(spec.keep_rows)) == (3, [2])
    with pytest.raises(errors.InvalidArgumentError, match="baseline is row 3 of the old table"):
        session.replace_table(select_rows(COLUMNS, [1, 2, 3]))


def test_outcomes_under_uncertainty_are_weighted_means(start_session):
    table = build_table(
        name=["a", "a", "b", "b"], year=["dry", "wet"] * 2, cost=[1, 5, 2, 4], mass=[8, 8, 3, 7]
    )

    def build_spec(weights):
        year = {"name": "year", "choices": ["dry", "wet"], "weights": weights}
        return SPEC | {"variables": [{"name": "name"}], "uncertainties": [year]}

    session = start_session(build_spec([1, 1]), table)
    session.compare_rows(0, 1)
    session.update_spec(build_spec([3, 1]))
    assert session.get_answer_outcomes("cost") == [[2, 2.5]]
    assert session.get_answer_outcomes("mass") == [[8, 4]]


def test_answer_to_query_shown_before_update_gets_new_outcomes(session):
    query_id = session.open_query(session.state.answers[0].query.options)
    session.update_spec({"objectives": minimize("cost", "noise")})
    session.submit_answer(query_id)
    assert session.get_answer_outcomes("noise") == [[31, 44]] * 2


@pytest.mark.parametrize(
    ("spec", "table", "message"),
    [
        ({"objectives": minimize("cost", "colour")}, None, "colour"),
        (SPEC, build_table(cost=[1.0, 2.0]), "mass"),
        (SPEC | {"constraints": ["cost < 0"]}, None, "Loosen a limit"),
        (
            SPEC | {"preferences": {"answers_from": "0" * 12}},
            None,
            "only when a session is created",
        ),
    ],
)
def test_inapplicable_change_is_refused_and_stores_nothing(session, store, spec, table, message):
    def read_stored_data():
        return store.read_events(session.id, 0), store.read_blob(session.id, "table")

    stored_data = read_stored_data()
    with pytest.raises(errors.InvalidArgumentError, match=message):
        session.update_spec(spec, table)
    with pytest.raises(errors.InvalidArgumentError, match=message):
        session.fork_session(spec, table)
    assert read_stored_data() == stored_data
    assert store.list_session_ids("", 9) == [session.id]


def test_fork_revises_its_copy_of_answers_only(session):
    fork = session.fork_session(table=build_table(**COLUMNS | {"cost": [4.0, 2.5, 6.0, 7.5]}))
    assert fork.get_answer_outcomes("cost") == [[4, 6]]
    fork.undo_answer()
    assert (fork.state.answer_count, session.get_answer_outcomes("cost")) == (0, [[40, 60]])


def test_answers_from_keeps_shown_outcomes_for_each_person(session, start_session):
    session.add_comparison({"cost": 1, "mass": 2}, {"cost": 2, "mass": 1}, person="Ada")
    other_table = build_table(**COLUMNS | {"cost": [1.0, 2.0, 3.0, 4.0]})
    heir = start_session(SPEC | {"preferences": {"answers_from": session.id}}, other_table)
    heir.update_spec(SPEC | {"constraints": ["cost < 9"]})
    assert heir.get_answer_outcomes("cost") == [[40, 60], [1, 2]]
    assert heir.state.respondents == ["", "Ada"]
    assert heir.undo_answer(person="Ada").added
    assert heir.state.respondents == [""]
