"""Tables and runs through a service: uploads, imports, and exports that are imported again."""

import io
import json

import openpyxl
import pandas as pd
import pytest

from steelyard.report import RENDERERS, ReportData
from steelyard.specs import read_spec
from steelyard.v1.service_pb2 import CreateSessionRequest
from tests.helpers.in_process_service import InProcessService, call_rpc

OBJECTIVES = [{"name": "price", "goal": "minimize"}, {"name": "sag", "goal": "minimize"}]
# The formula of "price" shadows the output of that name, and "failure" is also a column of ours.
STUDY_SPEC = {
    "variables": [
        {"name": "braced", "choices": [True, False]},
        {"name": "brace", "low": 1, "high": 4, "active_if": "braced == 1"},
        {"name": "grade", "choices": ["-A", "10"]},
    ],
    "objectives": [
        {"name": "price", "goal": "minimize", "formula": "2 * price"},
        {"name": "risk", "goal": "minimize", "formula": "failure / 10"},
    ],
    "simulator": {"speed": "slow", "budget": 4},
}
RUNS = pd.DataFrame(
    {
        "braced": [True, False, False],
        "brace": [2.5, None, None],
        "grade": ["-A", "10", "-A"],
        "price": [9.0, 4.0, 6.0],
        "failure": [1.0, 7.0, 3.0],
    }
)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with InProcessService(tmp_path_factory.mktemp("service")) as service:
        yield service


@pytest.fixture
def client(service):
    return service.owner_client


@pytest.fixture
def export_file(tmp_path):
    def render_and_write(session, name):
        path = tmp_path / name
        path.write_text(RENDERERS[name](ReportData(session)), encoding="utf-8", newline="")
        return path

    return render_and_write


def summarize_runs(session):
    return sorted(
        (run.state, run.excluded, sorted(run.inputs.items()), sorted(run.outputs.items()))
        for run in session.evaluations()
    )


def test_tied_rows_are_all_nondominated(client, export_file):
    table = pd.DataFrame({"row": list("pqrs"), "price": [5, 5, 6, 8], "sag": [2, 2, 2, 1]})
    session = client.create_session({"objectives": OBJECTIVES}, table)
    designs = pd.read_csv(export_file(session, "designs.csv"))
    assert sorted(designs[designs["nondominated"]]["row"]) == ["p", "q", "s"]
    assert sorted(designs["row (steelyard)"]) == [1, 2, 3, 4]


def test_designs_of_a_table_give_the_same_menu_again(client, export_file):
    objectives = [OBJECTIVES[0] | {"formula": "price + 10 * hours"}, OBJECTIVES[1]]
    spec = {"variables": [{"name": "beam"}], "objectives": objectives}
    table = pd.DataFrame({"beam": ["a", "b"], "price": [5, 8], "hours": [1, 2], "sag": [2, 1]})
    path = export_file(client.create_session(spec, table), "designs.csv")
    menu = client.create_session(spec, path).get_menu()
    assert sorted(design.outcomes["price"] for design in menu) == [15, 28]


@pytest.mark.parametrize("file_name", ["designs.csv", "runs.csv"])
def test_exported_runs_import_into_the_same_and_another_session(client, export_file, file_name):
    session, other_session = (client.create_session(STUDY_SPEC) for _ in range(2))
    session.import_runs(RUNS)
    expected = summarize_runs(session)
    assert [state for state, *_ in expected] == ["succeeded"] * 3
    path = export_file(session, file_name)
    for target in (session, other_session):
        target.import_runs(path)
        assert summarize_runs(target) == expected


def test_run_export_keeps_metadata_and_exclusions(client, export_file):
    session, other_session = (client.create_session(STUDY_SPEC) for _ in range(2))
    session.run_simulator(lambda inputs: {"price": 5, "failure": 2}, model_tag="v2")
    session.exclude_runs([session.evaluations()[0].id], reason="Wrong mesh")
    other_session.import_runs(export_file(session, "runs.csv"))
    runs = list(zip(session.evaluations(), other_session.evaluations(), strict=True))
    assert [copy.exclusion_reason for _, copy in runs] == ["Wrong mesh", "", "", ""]
    for run, copy in runs:
        assert (copy.metadata.model_tag, copy.metadata.host) == ("v2", run.metadata.host)
        assert copy.metadata.start_time == run.metadata.start_time


def test_leased_runs_are_closed_by_their_filled_file(client, tmp_path):
    session = client.create_session(STUDY_SPEC)
    session.export_runs(tmp_path / "batch.csv", 4)
    batch = pd.read_csv(tmp_path / "batch.csv")
    assert batch["brace"].isna().tolist() == (~batch["braced"]).tolist()
    batch.assign(price=[1, 2, 3, 4], failure=0.5).to_csv(tmp_path / "batch.csv", index=False)
    progress = session.import_runs(tmp_path / "batch.csv")
    assert (progress.finished, progress.failed, progress.notes) == (4, 0, [])


def test_predictions_are_marked_and_not_imported_as_runs(client, export_file):
    spec = {
        "variables": [{"name": "depth", "low": 0, "high": 1}],
        "uncertainties": [{"name": "load", "uniform": {"low": 0, "high": 1}}],
        "objectives": [OBJECTIVES[0] | {"formula": "depth"}, OBJECTIVES[1]],
        "simulator": {"speed": "slow", "budget": 0},
    }
    session = client.create_session(spec)
    runs = pd.DataFrame({"depth": [0, 0.3, 0.6, 1], "load": [0.2, 0.9, 0.1, 0.6]})
    session.import_runs(runs.assign(sag=2 + runs["load"] - runs["depth"]))
    path = export_file(session, "designs.csv")
    assert set(pd.read_csv(path)["predicted objectives"]) == {"sag"}
    progress = session.import_runs(path)
    assert progress.imported == 4
    assert "holds predictions" in progress.notes[0]


def test_answers_file_holds_everybody(client):
    table = pd.DataFrame({"price": [1, 2, 3], "sag": [3, 2, 1]})
    session = client.create_session({"objectives": OBJECTIVES}, table)
    for person in ("first", "second"):
        view = session.as_person(person)
        view.submit_answer(view.next_query(), 0)
    answers = pd.read_csv(io.StringIO(RENDERERS["answers.csv"](ReportData(session))))
    assert answers["person"].tolist() == ["first", "first", "second", "second"]


def test_fast_simulator_markers_are_failures(client):
    spec = {
        "variables": [{"name": "depth", "low": 0, "high": 1}],
        "objectives": OBJECTIVES,
        "simulator": {"speed": "fast", "budget": 300},
    }
    session = client.create_session(spec)

    def simulate(inputs):
        depth = inputs["depth"]
        return {"price": depth, "sag": -9999 if depth > 0.8 else 2 - depth}

    with session.simulating(simulate):
        menu = session.get_menu()
    assert max(design.inputs["depth"] for design in menu) <= 0.8
    assert "marker" in session.progress().last_failure


def test_uploaded_workbook_sets_hidden_row_aside_until_kept(service):
    workbook = openpyxl.Workbook()
    for cells in (["price", "sag"], [5, 4], [1, 1], [8, 2]):
        workbook.active.append(cells)
    workbook.active.row_dimensions[3].hidden = True
    workbook.save(buffer := io.BytesIO())
    _, body = service.fetch_path(
        "/v1/tables",
        service.api_server.owner_token,
        body=buffer.getvalue(),
        content_type="application/octet-stream",
    )
    spec = {"objectives": OBJECTIVES}
    request = CreateSessionRequest(
        request_id="workbook", spec=read_spec(spec), table_id=json.loads(body)["tableId"]
    )
    client = service.owner_client
    session = client.get_session(call_rpc(client, "CreateSession", request).id)
    assert list(session.set_aside) == [3]
    assert sorted(design.row for design in session.get_menu()) == [2, 4]
    session.update_spec(spec | {"keep_rows": [3]})
    assert [design.row for design in session.get_menu()] == [3]


def test_spec_update_that_the_notes_advise_makes_runs_usable(client):
    braced, brace, grade = STUDY_SPEC["variables"]
    spec = STUDY_SPEC | {"variables": [braced, brace | {"active_if": ""}, grade]}
    session = client.create_session(spec)
    notes = " ".join(session.import_runs(RUNS.assign(price=[9999, 4, 6])).notes)
    assert "active_if: 'braced == 1'" in notes
    assert "keep_values" in notes
    assert [run.state for run in session.evaluations()] == ["failed", "incomplete", "incomplete"]
    session.update_spec(STUDY_SPEC | {"keep_values": [9999]})
    assert sorted(design.outcomes["price"] for design in session.get_menu()) == [8, 12, 19998]


def test_history_without_one_output_informs_the_other(client):
    spec = {
        "variables": [{"name": "depth", "low": 0, "high": 1}],
        "objectives": OBJECTIVES,
        "simulator": {"speed": "slow", "budget": 0},
    }
    session = client.create_session(spec)
    depths = pd.Series([index / 10 for index in range(11)])
    prices = 1 + 20 * (depths - 0.3).clip(0) ** 2
    session.import_runs(pd.DataFrame({"depth": depths, "price": prices, "sag": 2 - depths[:4]}))
    assert session.predict_outcomes({"depth": 0.85}).outcomes["price"] == pytest.approx(7.05, 0.05)
    assert max(design.inputs["depth"] for design in session.get_menu()) == 0.3
