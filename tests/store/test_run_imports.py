"""Run results that are partial, repeated, corrected or suspect, from files and from simulators."""

import numpy as np
import pandas as pd
import pytest

from steelyard.errors import InvalidArgumentError
from steelyard.specs import read_spec
from steelyard.tables import read_table
from steelyard.v1.evaluation_pb2 import Evaluation
from steelyard.v1.session_pb2 import Column, Table
from steelyard_store.columns import arrays_to_table, decode_value
from steelyard_store.evaluations import imports, results, screening
from steelyard_store.event_log.journal import Change
from steelyard_store.sessions.uploads import store_upload
from steelyard_store.v1.log_pb2 import Event, Proposed, Updated

SPEC = {
    "variables": [{"name": "speed", "low": 0, "high": 80}],
    "objectives": [{"name": "wear", "goal": "minimize"}, {"name": "noise", "goal": "minimize"}],
    "simulator": {"speed": "slow", "budget": 9},
}
OPEN_SPEEDS = {"run-1": 12.3456, "run-2": 61.728, "run-3": 40.0}
HISTORY = {"speed": [10, 30, 50], "wear": [2.5, 4.0, 7.5], "noise": [61, 55, 58]}


class Study:
    """A session of a slow simulator, with the open runs of `OPEN_SPEEDS`."""

    def __init__(self, journal, session_id):
        self.journal, self.id = journal, session_id
        runs = [
            Evaluation(id=run_id, state="STATE_OPEN", inputs={"speed": {"number_value": speed}})
            for run_id, speed in OPEN_SPEEDS.items()
        ]
        change = Change([Event(proposed=Proposed(evaluations=runs))])
        journal.commit_change(session_id, lambda _: change)

    @property
    def state(self):
        return self.journal.load_state(self.id)

    def import_runs(self, hidden_rows=(), **columns):
        """Return the notes as one text."""
        parsed_columns = [Column(**vars(x)) for x in read_table(pd.DataFrame(columns)).columns]
        table_id = store_upload(
            self.journal, [Table(columns=parsed_columns, hidden_rows=hidden_rows)]
        )
        return "\n".join(imports.import_runs(self.journal, self.id, table_id).progress.notes)

    def report_run(self, run_id, failure=None, **outputs):
        table = arrays_to_table({name: np.array([x], dtype=float) for name, x in outputs.items()})
        failures = {0: failure} if failure else {}
        results.report_evaluation(self.journal, self.id, run_id, table, failures)

    def screen_with_spec(self, spec):
        """Return the runs whose classification `spec` would change."""
        state = self.state.with_event(Event(updated=Updated(spec=read_spec(spec))))
        return [summarize_run(run) for run in screening.screen_runs(state)]

    def get_run(self, run_id):
        return summarize_run(self.state.evaluations[run_id])

    def list_imported_runs(self):
        return [summarize_run(run) for run in self.state.evaluations.values() if run.imported]


def summarize_run(run):
    values = {name: decode_value(x) for name, x in {**run.inputs, **run.outputs}.items()}
    run_state = Evaluation.State.Name(run.state).removeprefix("STATE_").lower()
    return "excluded" if run.excluded else run_state, values


@pytest.fixture
def create_study(create_session, journal):
    return lambda **fields: Study(journal, create_session(SPEC | fields).id)


@pytest.fixture
def study(create_study):
    return create_study()


def test_half_filled_run_stays_open_until_completed(study):
    assert 'gives "noise"' in study.import_runs(evaluation=["run-1"], wear=[3], noise=[None])
    assert study.get_run("run-1") == ("open", {"speed": 12.3456, "wear": 3})
    assert study.import_runs(evaluation=["run-1"], noise=[50]) == ""
    assert study.get_run("run-1") == ("succeeded", {"speed": 12.3456, "wear": 3, "noise": 50})
    revision = study.state.revision
    study.import_runs(evaluation=["run-1"], wear=[3], noise=[None])
    assert study.state.revision == revision
    progress = study.state.progress
    assert (progress.finished, progress.failed, progress.open) == (1, 0, 2)


def test_history_without_one_output_is_incomplete_and_completed_in_place(study):
    study.import_runs(**HISTORY | {"noise": [61, None, 58]})
    assert study.list_imported_runs()[1] == ("incomplete", {"speed": 30, "wear": 4})
    for _ in range(2):
        study.import_runs(**HISTORY)
        assert [state for state, _ in study.list_imported_runs()] == ["succeeded"] * 3


def test_status_column_is_understood(study):
    notes = study.import_runs(
        speed=[10, 20, 30, 40, 50],
        wear=[2, 0.1, None, None, 9],
        noise=[60, 20, None, None, 70],
        Status=["Done", "TrialState.PRUNED", "running", "FAIL", "running"],
    )
    assert [state for state, _ in study.list_imported_runs()] == ["succeeded", "excluded", "failed"]
    assert "Rows 3, 5: set aside until the run has finished." in notes
    with pytest.raises(InvalidArgumentError, match='Row 3: the status "odd"'):
        study.import_runs(**HISTORY, status=["ok", "ok", "odd"])


def test_other_column_named_state_is_an_output(study):
    study.import_runs(**HISTORY, state=["solid", "liquid", "gas"], failure=["no", "FALSE", "-"])
    actual = [(state, values["state"]) for state, values in study.list_imported_runs()]
    assert actual == [("succeeded", phase) for phase in ("solid", "liquid", "gas")]


def test_rounded_inputs_close_the_run_with_the_recorded_values(study):
    study.import_runs(evaluation=["run-1", "run-2"], speed=[12.3, 60], wear=[1, 2], noise=[3, 4])
    assert study.get_run("run-1") == ("succeeded", {"speed": 12.3, "wear": 1, "noise": 3})
    assert study.get_run("run-2") == ("succeeded", {"speed": 60, "wear": 2, "noise": 4})


def test_advice_for_very_different_inputs_closes_the_run(study):
    row = {"evaluation": ["run-1"], "speed": [45], "wear": [1], "noise": [3]}
    with pytest.raises(InvalidArgumentError, match=f"column `session` that holds {study.id}"):
        study.import_runs(**row)
    study.import_runs(**row, session=[study.id])
    assert study.get_run("run-1") == ("succeeded", {"speed": 45, "wear": 1, "noise": 3})


def test_second_import_corrects_the_result_and_says_so(study):
    study.import_runs(evaluation=["run-1"], wear=[70], noise=[50])
    assert '"wear" from 70 to 7' in study.import_runs(evaluation=["run-1"], wear=[7], noise=[50])
    assert study.get_run("run-1")[1]["wear"] == 7
    assert '"wear" from 70 to 7' in study.state.evaluations["run-1"].notes[0]
    assert study.state.progress.finished == 1
    with pytest.raises(InvalidArgumentError, match="Rows 1 and 2 give different results"):
        study.import_runs(evaluation=["run-2", "run-2"], wear=[7, 8], noise=[50, 50])


def test_second_report_is_noted_once_and_a_success_replaces_a_failure(study):
    study.report_run("run-1", failure="Out of memory.")
    for wear in (3, 3, 4, 4):
        study.report_run("run-1", wear=wear, noise=50)
    assert study.get_run("run-1") == ("succeeded", {"speed": 12.3456, "wear": 3, "noise": 50})
    first_note, second_note = study.state.evaluations["run-1"].notes
    assert "Out of memory" in first_note
    assert '"wear" from 3 to 4' in second_note
    assert screening.describe_flagged_runs(study.state) == [f"run-1: {second_note}"]
    assert (study.state.progress.finished, study.state.progress.failed) == (1, 0)


def test_marker_fails_a_run_unless_its_value_is_kept(study):
    study.report_run("run-1", wear=1e12, noise=1e12)
    assert study.get_run("run-1")[0] == "failed"
    study.report_run("run-2", wear=999, noise=50)
    assert study.get_run("run-2")[0] == "succeeded"
    study.report_run("run-3", wear=3, noise=52)
    assert '"wear" is 999' in study.state.evaluations["run-2"].failure
    assert study.state.progress.failed == 2
    [(state, values)] = study.screen_with_spec(SPEC | {"keep_values": [999]})
    assert (state, values["wear"]) == ("succeeded", 999)


def test_later_results_restore_a_value_that_looked_like_a_marker(study):
    study.report_run("run-1", wear=9999, noise=50)
    study.report_run("run-2", wear=14_200, noise=51)
    assert (study.get_run("run-1")[0], study.state.progress.failed) == ("succeeded", 0)


@pytest.mark.parametrize(
    ("speed", "wear", "noise", "hidden_rows", "reason"),
    [
        (30, 14 / 3, 58, (), "averages"),
        (-9999, 3, 60, (), '"speed" is -9999'),
        (70, 3, 60, (4,), "hidden"),
        (None, 3, 60, (), 'no "speed"'),
        (70, None, None, (), "no output"),
    ],
)
def test_row_that_is_not_a_run_is_set_aside(study, speed, wear, noise, hidden_rows, reason):
    columns = {
        name: [*HISTORY[name], x] for name, x in zip(HISTORY, (speed, wear, noise), strict=True)
    }
    notes = study.import_runs(hidden_rows, **columns)
    assert notes.startswith("Row 4: set aside")
    assert reason in notes
    assert len(study.list_imported_runs()) == 3


@pytest.mark.parametrize("wears", [(4.12, 4118), (4118, 4.12), (0.00412, 4.12)])
def test_less_typical_thousandfold_replicate_is_excluded(study, wears):
    study.import_runs(**HISTORY)
    notes = study.import_runs(speed=[20, 20], wear=wears, noise=[57, 57])
    states = {values["wear"]: state for state, values in study.list_imported_runs()[3:]}
    assert states == {wear: "succeeded" if wear == 4.12 else "excluded" for wear in wears}
    assert "gave 4.12 for the same inputs" in notes


def test_included_conflicting_run_is_not_excluded_again(study):
    study.import_runs(speed=[20, 20], wear=[4.12, 4118], noise=[57, 57])
    [run] = [screening.copy_run(run) for run in study.state.evaluations.values() if run.excluded]
    run.excluded = False
    assert screening.screen_runs(study.state, [run]) == [run]


def test_different_designs_are_not_imported_as_replicates(study):
    columns = {"speed": [10, 10, 50, 50], "wear": [2, 9, 3, 12], "noise": [5, 6, 7, 8]}
    with pytest.raises(InvalidArgumentError, match=r'Rows 1, 2 .* differ in "oil"'):
        study.import_runs(**columns, oil=["yes", "no", "yes", "no"])
    assert "Rows 2, 4: added as a replicate" in study.import_runs(**columns, seed=[1, 2, 1, 2])


def test_choices_of_another_type_and_our_own_names_are_imported(create_study):
    variables = [
        {"name": "state", "choices": [True, False]},
        {"name": "evaluation", "choices": ["3", "20"]},
    ]
    study = create_study(variables=variables, objectives=[{"name": "failure", "goal": "minimize"}])
    study.import_runs(state=["TRUE"], evaluation=[20], failure=[0.4])
    expected = {"state": 1, "evaluation": "20", "failure": 0.4}
    assert study.list_imported_runs() == [("succeeded", expected)]


def test_suggested_condition_makes_runs_with_an_empty_variable_usable(create_study):
    variables = [
        {"name": "drive", "choices": ["belt", "gear"]},
        {"name": "teeth", "low": 8, "high": 40},
    ]
    study = create_study(variables=variables)
    columns = {"drive": ["belt", "gear"], "teeth": [None, 20], "wear": [1, 2], "noise": [4, 3]}
    assert """`active_if: 'drive == "gear"'`""" in study.import_runs(**columns)
    variables[1]["active_if"] = 'drive == "gear"'
    expected = ("succeeded", {"drive": "belt", "wear": 1, "noise": 4})
    assert study.screen_with_spec(SPEC | {"variables": variables}) == [expected]
    conditional_study = create_study(variables=variables)
    assert conditional_study.import_runs(**columns | {"teeth": [0, 20]}) == ""
    assert conditional_study.list_imported_runs()[0] == expected
