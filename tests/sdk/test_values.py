"""The arguments that the SDK accepts, and the tables and plots of what it returns."""

import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest

import steelyard
from steelyard import plots
from steelyard.errors import FailedPreconditionError, InvalidArgumentError, NotFoundError
from steelyard.tabular import align_records
from tests.helpers.problems import TABLE_SPEC, answer_queries, make_design_table
from tests.sdk.wall_study import RUN_COUNT, make_wall_runs


@pytest.fixture(autouse=True)
def _close_figures():
    matplotlib.use("agg")
    yield
    matplotlib.pyplot.close("all")


def test_get_session_takes_a_unique_name(client, table_session):
    assert client.get_session("cabins").id == table_session.id
    fork = client.fork_session("cabins")
    with pytest.raises(InvalidArgumentError, match=f"Several sessions .* {fork.id}"):
        client.get_session("cabins")
    with pytest.raises(NotFoundError):
        client.get_session("huts")


def test_options_are_inputs_if_the_utility_is_over_decisions(client):
    objectives = [
        {"name": "f", "goal": "minimize", "formula": "x"},
        {"name": "g", "goal": "maximize", "formula": "x"},
    ]
    spec = {"variables": [{"name": "x", "choices": [1, 2, 3]}], "objectives": objectives}
    session = client.create_session(spec | {"preferences": {"utility_over": "decisions"}})
    answer = session.add_comparison([{"x": 1}, {"x": 3}], best=1)
    assert answer.added
    assert [option.inputs for option in answer.query.options] == [{"x": 1}, {"x": 3}]
    assert session.predict_choice_probabilities(answer.query.options)[1] > 0.5


def test_empty_selection_changes_no_run(wall_session):
    wall_session.enqueue_runs([{"thickness": np.float32(0.25), "glazing": np.str_("double")}])
    assert wall_session.cancel_runs([]) == []
    assert wall_session.progress().open == 1
    with pytest.raises(InvalidArgumentError, match="must be a string, got None"):
        wall_session.exclude_runs(None)
    first_run = wall_session.evaluations()[0]
    assert wall_session.exclude_runs(first_run.id)[0].excluded
    assert not wall_session.include_runs([first_run])[0].excluded


def test_predict_outcomes_returns_the_shape_of_its_argument(wall_session):
    runs = make_wall_runs()
    predictions = wall_session.predict_outcomes(runs).to_dataframe()
    assert predictions["energy"].tolist() == pytest.approx(runs["energy"].tolist(), rel=0.01)
    design = wall_session.predict_outcomes({"thickness": 0.1, "glazing": "double"})
    assert design.intervals["energy"][0] < design.outcomes["energy"] < design.intervals["energy"][1]
    assert wall_session.predict_outcomes(design).outcomes == design.outcomes
    with pytest.raises(InvalidArgumentError, match='Did you mean "thicknes"'):
        wall_session.predict_outcomes(runs.rename(columns={"thickness": "thicknes"}))
    with pytest.raises(InvalidArgumentError, match=r'inputs\[0\]\["thickness"\] must be a finite'):
        wall_session.predict_outcomes({"thickness": [0.1, 0.2], "glazing": "double"})


def test_run_table_has_flat_columns_with_formula_objectives(wall_session):
    frame = wall_session.evaluations().to_dataframe()
    assert list(frame.columns[:6]) == ["id", "state", "thickness", "glazing", "energy", "cost"]
    assert frame["cost"].tolist() == pytest.approx((200 + 4000 * frame["thickness"]).tolist())
    assert frame["energy"].dtype == float


def test_column_of_a_later_record_keeps_its_position():
    records = [{"system": "boiler", "cost": 1}, {"system": "pump", "size": 4, "cost": None}]
    assert [list(record.items()) for record in align_records(records, "")] == [
        [("system", "boiler"), ("size", ""), ("cost", 1)],
        [("system", "pump"), ("size", 4), ("cost", "")],
    ]


def test_design_table_marks_the_nondominated_rows(client):
    table = pd.DataFrame({"feasible": list("abcd"), "f": [1, 2, 2, 0], "g": [2, 1, 3, 9]})
    objectives = [{"name": name, "goal": "minimize"} for name in "fg"]
    session = client.create_session({"objectives": objectives, "constraints": ["g < 5"]}, table)
    frame = session.list_designs().to_dataframe().set_index("feasible").sort_index()
    assert frame["nondominated"].tolist() == [True, True, False, False]
    assert frame["feasible (steelyard)"].tolist() == [True, True, True, False]
    assert frame["g"].tolist() == [2, 1, 3, 9]


def test_menu_and_answer_tables_match_their_objects(table_session):
    queries = answer_queries(table_session, 2)
    answers = table_session.answers()
    winners = answers.to_dataframe().query("best")
    expected = [query.options[x.best] for query, x in zip(queries, answers, strict=True)]
    assert winners["cost"].tolist() == [option.outcomes["cost"] for option in expected]
    menu = table_session.get_menu(3)
    frame = menu.to_dataframe()
    assert frame["name"].tolist() == [design.inputs["name"] for design in menu]
    assert frame["chance_best"].tolist() == [merit.chance_best for merit in menu.merits]
    assert table_session.explain().to_dataframe()["objective"].tolist() == list(menu[0].outcomes)


def test_jupyter_table_escapes_text_and_limits_its_rows(client):
    table = make_design_table(70).assign(name=[f"<b>{index}</b>" for index in range(70)])
    html = client.create_session(TABLE_SPEC, table).list_designs()._repr_html_()
    assert "&lt;b&gt;" in html
    assert "<b>" not in html
    assert html.count("<tr>") == 61


def test_missing_extra_is_named(table_session, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    assert "<table>" in table_session.get_menu()._repr_html_()
    with pytest.raises(ModuleNotFoundError, match="pip install pandas"):
        table_session.get_menu().to_dataframe()


def test_ask_questions_stores_typed_answers(table_session, monkeypatch):
    replies = iter(["2", "=", "q"])
    monkeypatch.setattr("builtins.input", lambda _: next(replies))
    assert steelyard.ask_questions(table_session, menu_size=2).answer_count == 2
    assert [(x.best, x.same) for x in table_session.answers()] == [(1, False), (None, True)]


def test_design_plots_show_the_designs(client):
    table = make_design_table(12).rename(columns={"cost [EUR]": "cost [$ or US$_^]"})
    session = client.create_session(TABLE_SPEC, table)
    figure = plots.plot_front(session, ["cost", "comfort"], menu_size=2)
    front, menu = (item.get_offsets() for item in figure.axes[0].collections)
    assert sorted(front[:, 1]) == pytest.approx(sorted(table["comfort"]))
    assert menu[:, 0].tolist() == [design.outcomes["cost"] for design in session.get_menu(2)]
    figure.draw_without_rendering()
    assert len(plots.plot_front(session).axes) == 3

    [lines] = plots.plot_parallel_coordinates(session, menu_size=0).axes[0].collections
    comfort = table["comfort"]
    expected_heights = sorted((comfort - comfort.min()) / (comfort.max() - comfort.min()))
    assert sorted(line[1, 1] for line in lines.get_segments()) == pytest.approx(expected_heights)
    with pytest.raises(InvalidArgumentError, match='Did you mean "comfort"'):
        plots.plot_front(session, ["cost", "comfrot"])
    with pytest.raises(FailedPreconditionError, match="too few slow runs"):
        plots.plot_convergence(session)


def test_model_plots_show_the_study(wall_session):
    [line] = plots.plot_convergence(wall_session).axes[0].lines
    assert len(line.get_ydata()) == RUN_COUNT
    assert np.all(np.diff(line.get_ydata()) >= 0)
    points = plots.plot_cross_validation(wall_session).axes[0].collections[1].get_offsets()
    assert sorted(points[:, 0]) == pytest.approx(sorted(make_wall_runs()["energy"]))
    bars = plots.plot_sensitivity(wall_session).axes[1].patches
    assert [bar.get_width() for bar in bars] == pytest.approx([0, 1], abs=0.1)
    wall_session.add_comparison([{"energy": 900, "cost": 1600}, {"energy": 2500, "cost": 400}], 0)
    [curve] = plots.plot_preferences(wall_session).axes[0].lines
    assert curve.get_ydata()[0] > curve.get_ydata()[-1]
