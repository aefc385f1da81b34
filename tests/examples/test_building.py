"""The building example on real EnergyPlus, and its support for custom templates and outputs."""

import json
import re
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from examples.building.simulator import (
    EXAMPLE_DIRECTORY,
    MODEL_PATH,
    SPEC_PATH,
)
from examples.building.study import open_study, run_initial_designs
from examples.building.table import TYPICAL_SCENARIO
from steelyard.errors import InvalidArgumentError
from steelyard.integrations.building_energy import BuildingSimulator
from steelyard.integrations.building_energy.templates import Template
from steelyard.simulators import BrokenSimulatorError
from steelyard.simulators.errors import RunFailedError, TransientRunError
from steelyard.specs import read_spec
from tests.helpers.processes import run_command, sqlite_only

BASELINE_INPUTS = (
    yaml.safe_load(SPEC_PATH.read_text(encoding="utf-8"))["baseline"] | TYPICAL_SCENARIO
)
CUSTOM_SPEC = {
    "variables": [{"name": "depth", "low": 0, "high": 1}],
    "uncertainties": [{"name": "weather", "choices": [2019, 2022]}],
    "objectives": [{"name": "a", "goal": "minimize"}],
    "simulator": {"speed": "slow", "budget": 20},
}
requires_energyplus = pytest.mark.skipif(
    not find_spec("pyenergyplus"), reason="needs the extra `building`"
)


def write_executable(directory, body):
    path = directory / "my energyplus"
    path.write_text(f"#!{sys.executable}\nimport os, sys\n{body}\n")
    path.chmod(0o755)
    return str(path)


def write_model_files(directory, idf="Version, 25.2;", **overrides):
    (directory / "site.epw").touch()
    (directory / "own.idf").write_text(idf)
    fields = {"template": "own.idf", "weather": "site.epw", "outputs": {"a": {"meter": "b"}}}
    (directory / "model.yaml").write_text(json.dumps(fields | overrides))
    return directory / "model.yaml"


@requires_energyplus
def test_house_outputs_match_physical_expectations():
    simulator = BuildingSimulator.load(MODEL_PATH)
    baseline, insulated = (
        simulator(BASELINE_INPUTS),
        simulator(BASELINE_INPUTS | {"insulation": 0.3, "air_change": 0.35}),
    )
    assert insulated["heating"] < baseline["heating"] / 2
    # Steady-state mass balance: ventilation removes the CO2 that three occupants produce.
    co2_generation = 3 * 110 * 3.82e-8 * 3600 * 1e6
    assert baseline["peak_co2"] == pytest.approx(420 + co2_generation / (216 * 0.7), rel=0.02)
    assert insulated["peak_co2"] == pytest.approx(420 + co2_generation / (216 * 0.35), rel=0.02)


@requires_energyplus
def test_failed_run_reports_severe_lines():
    with pytest.raises(RunFailedError, match=r"(?s)\*\* Severe .*thickness.*status 1"):
        BuildingSimulator.load(MODEL_PATH)(BASELINE_INPUTS | {"insulation": -0.1})


@requires_energyplus
def test_epjson_template_and_custom_executable_match_packaged_model(tmp_path):
    packaged_simulator = BuildingSimulator.load(MODEL_PATH)
    idf_model = packaged_simulator.template.render_model(BASELINE_INPUTS)
    (tmp_path / "house.idf").write_text(idf_model.serialize_model())
    command = packaged_simulator.installation.command
    run_command(*command, "--convert-only", "house.idf", cwd=tmp_path)
    model = json.loads((tmp_path / "house.epJSON").read_text())
    model["Material"]["Wall insulation"]["thickness"] = "{{ millimetres / 1000 }}"
    # A second run period, warm-up hours and a cumulative meter must not change any output.
    [run_period] = model["RunPeriod"].values()
    run_period["end_month"] = 1
    model["RunPeriod"]["Again"] = run_period
    model["Output:Diagnostics"] = {"1": {"diagnostics": [{"key": "ReportDuringWarmup"}]}}
    model["Output:Meter:Cumulative"] = {
        "1": {"key_name": "Electricity:Facility", "reporting_frequency": "RunPeriod"}
    }
    model["OutputControl:Files"] = {"1": {"output_sqlite": "No"}}
    (tmp_path / "own.epJSON").write_text(json.dumps(model))
    outputs = yaml.safe_load(MODEL_PATH.read_text())["outputs"] | {
        "appliances": {"meter": "Electricity:Facility", "divide_by": 3.6e6}
    }
    outputs["heating"]["divide_by"] = outputs["cooling"]["divide_by"] = 3.6e6
    path = write_model_files(
        tmp_path,
        template="own.epJSON",
        weather="package:usa_co_denver",
        outputs=outputs,
        run_period="year",
    )
    executable = write_executable(tmp_path, f"exec(open({command[-1]!r}).read())")

    results = BuildingSimulator.load(path, executable)({"millimetres": 100})

    weekdays, weekends = 261 * (15 + 9 * 0.3), 104 * 24 * 0.9
    assert results.pop("appliances") == pytest.approx(0.36 * (weekdays + weekends))
    assert results == pytest.approx(packaged_simulator(BASELINE_INPUTS), rel=1e-3)


def test_substituted_text_is_not_interpreted():
    text = '{{ size }}", "x": "\\1'
    template = Template(".epJSON", json.dumps({"A": {"{{ name }}": {"n": "{{ 2 * size }}"}}}))
    model = template.render_model({"name": text, "size": 1.25})
    assert json.loads(model.serialize_model())["A"] == {text: {"n": 2.5}}
    idf = Template(".idf", "Zone, {{ name }};")
    model = idf.render_model({"name": text.replace(",", ""), "size": 1})
    assert model.list_names("Zone") == ['{{ size }}" "x": "\\1']


@pytest.mark.parametrize("text", ["a, b", "a; Zone", "a ! b", "a\nb"])
def test_idf_reserved_characters_are_rejected(text):
    with pytest.raises(InvalidArgumentError, match="IDF field cannot contain"):
        Template(".idf", "Zone, {{ name }};").render_model({"name": text})


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"weather": "absent.epw"}, "absent.epw"),
        ({"template": "site.epw"}, ".idf or .epJSON"),
        ({"outputs": {"a": {"variable": "b", "take": "median"}}}, "must be one of"),
        ({"outputs": {"a": {"varible": "b"}}}, "varible"),
    ],
)
def test_invalid_model_file_is_rejected(tmp_path, overrides, expected_message):
    with pytest.raises(InvalidArgumentError, match=expected_message):
        BuildingSimulator.load(write_model_files(tmp_path, **overrides), sys.executable)


def test_external_signal_is_transient_error(tmp_path):
    executable = write_executable(tmp_path, "os.kill(os.getpid(), 9)")
    with pytest.raises(TransientRunError):
        BuildingSimulator.load(write_model_files(tmp_path), executable)({})


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"idf": "Material, {{ 2 * dept }};"}, 'In the template: There is no name "dept"'),
        ({"weather": {"2019": "site.epw"}}, "is 2022, but the model lists 2019"),
    ],
)
def test_model_inconsistent_with_spec_is_rejected(tmp_path, overrides, expected_message):
    simulator = BuildingSimulator.load(write_model_files(tmp_path, **overrides), sys.executable)
    with pytest.raises(InvalidArgumentError, match=expected_message):
        simulator.bind_spec(read_spec(CUSTOM_SPEC))


def test_model_tag_matches_stored_studies(tmp_path):
    # The tag determines the session ID, so a change would prevent stored studies from resuming.
    assert (
        BuildingSimulator.load(write_model_files(tmp_path), sys.executable).model_tag == "13b08755"
    )


@sqlite_only
def test_study_resumes_with_new_budget_but_not_new_model(client, tmp_path):
    def open_with_template(idf, budget=None):
        (tmp_path / "spec.json").write_text(json.dumps(CUSTOM_SPEC))
        simulator = BuildingSimulator.load(write_model_files(tmp_path, idf), sys.executable)
        return open_study(client, tmp_path / "spec.json", simulator, budget)

    first, resumed = (
        open_with_template("Zone, {{ depth }};"),
        open_with_template("Zone, {{ depth }}; ! A remark", 30),
    )
    assert (resumed.id, resumed.progress().budget) == (first.id, 30)
    assert open_with_template("Zone, {{ 2 * depth }};").id != first.id
    (tmp_path / "site.epw").write_text("another year")
    assert open_with_template("Zone, {{ depth }};").id != first.id


@sqlite_only
def test_failing_model_stops_after_initial_designs(client, tmp_path):
    session = client.create_session(CUSTOM_SPEC)
    simulator = BuildingSimulator.load(
        write_model_files(tmp_path), write_executable(tmp_path, "sys.exit('No licence')")
    )
    with pytest.raises(BrokenSimulatorError, match=r"(?s)5 consecutive runs failed.*No licence"):
        run_initial_designs(session, simulator, parallel=2)
    assert (session.progress().finished, session.progress().budget) == (0, 20)


@sqlite_only
def test_model_that_lacks_an_output_is_rejected_before_simulating(client, tmp_path):
    session = client.create_session(CUSTOM_SPEC)
    model_path = write_model_files(tmp_path, outputs={"b": {"meter": "b"}})
    with pytest.raises(BrokenSimulatorError, match="needs a, but"):
        session.run_simulator(BuildingSimulator.load(model_path, sys.executable))
    assert session.progress().finished == 0


@sqlite_only
@requires_energyplus
def test_command_records_model_tag_and_keeps_error_file(service_processes, client, tmp_path):
    spec = yaml.safe_load(SPEC_PATH.read_text(encoding="utf-8"))
    session = client.create_session(spec | {"simulator": {"speed": "slow", "budget": 1}})
    service_processes.run_cli("simulate", session.id, "--energyplus", MODEL_PATH)
    [run] = session.evaluations()
    assert (run.state, run.notes) == ("succeeded", [])
    assert run.metadata.model_tag == BuildingSimulator.load(MODEL_PATH).model_tag
    log = Path(run.metadata.output_directory, "eplusout.err").read_text()
    assert "EnergyPlus Completed Successfully" in log


@sqlite_only
def test_guide_spec_template_and_model_are_consistent(client, tmp_path):
    guide = (EXAMPLE_DIRECTORY.parents[1] / "docs" / "guides" / "building.md").read_text(
        encoding="utf-8"
    )
    spec, template, model = re.findall(r"```(?:yaml|idf)\n(.*?)```", guide, re.DOTALL)
    files = {"spec.yaml": spec, "office.idf": template, "model.yaml": model}
    for name, text in (files | {"2019.epw": "", "2022.epw": ""}).items():
        (tmp_path / name).write_text(text)
    simulator = BuildingSimulator.load(tmp_path / "model.yaml", sys.executable)
    assert open_study(client, tmp_path / "spec.yaml", simulator, None).progress().budget == 60
