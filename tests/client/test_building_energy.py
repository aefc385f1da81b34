"""The readings of the EnergyPlus driver, against EnergyPlus's own tabular report."""

import json
import sqlite3
from contextlib import closing
from importlib.util import find_spec

import pytest

from examples.building.simulator import EXAMPLE_DIRECTORY
from steelyard.integrations.building_energy import BuildingSimulator
from steelyard.simulators import BrokenSimulatorError, RunContext
from steelyard.simulators.errors import RunFailedError
from steelyard.specs import read_spec

pytestmark = pytest.mark.skipif(not find_spec("pyenergyplus"), reason="needs the extra `building`")

INPUTS = {
    "insulation": 0.1,
    "conductivity": 0.036,
    "glazing": "double",
    "south_window": 8,
    "overhang": 0.3,
    "heating_set_point": 20,
    "cooling_set_point": 26,
    "air_change": 0.7,
    "occupants": 3,
}
TABULAR_REPORT = """
Output:SQLite, SimpleAndTabular;
OutputControl:Table:Style, Comma, JtoKWH;
Output:Table:SummaryReports, AnnualBuildingUtilityPerformanceSummary, SensibleHeatGainSummary;
"""
# The house, from Monday 1 January to Wednesday 3 January.
HOUSE = (EXAMPLE_DIRECTORY / "house.idf").read_text().replace("12, 31, , Monday", "1, 3, , Monday")
JULY_PERIOD = "RunPeriod, July, 7, 1, , 7, 2, , Monday, No, No, No, Yes, Yes;"
# 360 W, for 15 h at full power and 9 h at 30%.
APPLIANCE_KWH_PER_WEEKDAY = 0.36 * (15 + 9 * 0.3)


def read_energy(variable, **fields):
    return {"variable": variable, "divide_by": 3.6e6} | fields


OUTPUTS = {
    "meter": {"meter": "Electricity:Facility", "divide_by": 3.6e6},
    "equipment": read_energy("Electric Equipment Electricity Energy"),
    "zone_equipment": read_energy("Zone Electric Equipment Electricity Energy"),
    "power": {"variable": "Zone Electric Equipment Electricity Rate", "divide_by": 1000},
    "heating": read_energy("Zone Ideal Loads Supply Air Total Heating Energy"),
    "people": read_energy("People Sensible Heating Energy"),
    "infiltration": read_energy("Zone Infiltration Sensible Heat Loss Energy"),
    "windows": read_energy("Surface Window Heat Loss Energy"),
    "zone_windows": read_energy("Zone Windows Total Heat Loss Energy"),
}


@pytest.fixture
def run_model(tmp_path):
    """Return a function that simulates an IDF text, and returns its outputs and its context."""

    def run_model(idf, outputs=OUTPUTS, inputs=INPUTS, spec=None, **settings):
        (tmp_path / "house.idf").write_text(idf + TABULAR_REPORT, encoding="utf-8")
        fields = {"template": "house.idf", "weather": "package:usa_co_denver", "outputs": outputs}
        (tmp_path / "model.yaml").write_text(json.dumps(fields | settings))
        simulator = BuildingSimulator.load(tmp_path / "model.yaml")
        if spec:
            simulator.bind_spec(read_spec(spec))
        with RunContext("run", session_id="session", output_root=tmp_path).activate() as context:
            return simulator(inputs), context

    return run_model


def read_table_cell(context, table, row, column):
    query = """
        SELECT Value FROM TabularDataWithStrings
        WHERE TableName = ? AND RowName = ? AND ColumnName = ?
    """
    with closing(sqlite3.connect(context.output_directory / "eplusout.sql")) as database:
        [(value,)] = database.execute(query, [table, row, column])
    return float(value)


def assert_matches_tabular_report(values, context):
    def read_gain(column):
        table = "Annual Building Sensible Heat Gain Components"
        return abs(read_table_cell(context, table, "Total Facility", column))

    electricity = read_table_cell(context, "End Uses", "Interior Equipment", "Electricity")
    expected = dict.fromkeys(["meter", "equipment", "zone_equipment", "power"], electricity)
    expected |= dict.fromkeys(["windows", "zone_windows"], read_gain("Window Heat Removal"))
    expected |= {
        "heating": read_table_cell(context, "End Uses", "Heating", "District Heating Water"),
        "people": read_gain("People Sensible Heat Addition"),
        "infiltration": read_gain("Infiltration Heat Removal"),
    }
    assert min(expected.values()) > 1
    # A window can gain heat while the zone's windows together lose it.
    assert values.pop("windows") == pytest.approx(expected.pop("windows"), rel=0.1)
    assert values == pytest.approx(expected, rel=1e-3, abs=0.01)


@pytest.mark.parametrize(
    "objects",
    [
        "",
        """Schedule:Compact, Night, Number, Through: 12/31, For: AllDays,
           Until: 08:00, 1, Until: 24:00, 0;
           Output:Variable, *, Zone Electric Equipment Electricity Rate, Hourly, Night;
           Output:Variable, *, Electric Equipment Electricity Energy, RunPeriod, Night;""",
        """Output:Meter:Cumulative, Electricity:Facility, RunPeriod;
           Output:Meter:Cumulative:MeterFileOnly, Electricity:*, RunPeriod;""",
        "Output:Diagnostics, ReportDuringWarmup;",
        "OutputControl:Files, No, No, No, No, No, No;",
    ],
    ids=["plain", "schedule", "cumulative", "warm-up", "files"],
)
def test_output_objects_of_template_do_not_change_readings(run_model, objects):
    values, context = run_model(HOUSE + objects)
    assert values["power"] == pytest.approx(3 * APPLIANCE_KWH_PER_WEEKDAY)
    assert_matches_tabular_report(values, context)
    assert context.notes == ["The outputs cover 3 simulated days, not a year."]


def test_design_days_are_not_counted(run_model):
    idf = HOUSE.replace("No, No, No, No, Yes;", "No, No, No, Yes, Yes;")
    values, context = run_model(idf + "SizingPeriod:WeatherFileDays, Cold, 1, 9, 1, 9;")
    assert_matches_tabular_report(values, context)


def test_zone_and_group_multipliers_apply_to_sums_of_extensive_quantities(run_model):
    temperature = {"variable": "Zone Air Temperature"}
    outputs = OUTPUTS | {"mean": temperature | {"take": "mean"}, "sum": temperature}
    idf = HOUSE.replace("0, 1, 1, 2.7", "0, 1, 5, 2.7") + "ZoneList, L, Home; ZoneGroup, G, L, 2;"
    values, context = run_model(
        idf.replace(", Home,", ", Büro,").replace("Home;", "Büro;"), outputs
    )
    assert values.pop("sum") == pytest.approx(72 * values["mean"])
    assert 20 <= values.pop("mean") <= 26
    assert values["zone_equipment"] == pytest.approx(10 * 3 * APPLIANCE_KWH_PER_WEEKDAY)
    assert_matches_tabular_report(values, context)


def test_multiplied_zone_equals_that_many_single_zones(run_model):
    variables = [
        "Zone Air Heat Balance Outdoor Air Transfer Rate",
        "Zone Air Heat Balance System Air Transfer Rate",
        "Zone Air System Sensible Heating Energy",
        "Zone Predicted Sensible Load to Setpoint Heat Transfer Rate",
        "Zone System Predicted Sensible Load to Setpoint Heat Transfer Rate",
        "Zone People Occupant Count",
        "Enclosure Windows Total Transmitted Solar Radiation Energy",
        "Infiltration Mass",
    ]
    outputs = {name: {"variable": name} for name in variables}
    single, _ = run_model(HOUSE, outputs)
    multiplied, _ = run_model(HOUSE.replace("0, 1, 1, 2.7", "0, 1, 5, 2.7"), outputs)
    ratios = {name: multiplied[name] / single[name] for name in variables}
    assert ratios == pytest.approx(dict.fromkeys(variables, 5))


def test_unknown_multiplier_convention_must_be_stated(run_model):
    idf = HOUSE.replace("0, 1, 1, 2.7", "0, 1, 5, 2.7")
    output = {"variable": "Zone Air CO2 Internal Gain Volume Flow Rate"}
    with pytest.raises(RunFailedError, match="Set `zone_multipliers`"):
        run_model(idf, {"a": output})
    outputs = {str(flag): output | {"zone_multipliers": flag} for flag in (True, False)}
    values, _ = run_model(idf, outputs)
    assert values["True"] == pytest.approx(5 * values["False"])
    assert values["False"] > 0


def test_several_run_periods_are_not_added_by_default(run_model):
    with pytest.raises(BrokenSimulatorError, match='2 run periods, "Year", "July"'):
        run_model(HOUSE + JULY_PERIOD)
    with pytest.raises(BrokenSimulatorError, match='"June", but'):
        run_model(HOUSE + JULY_PERIOD, run_period="June")


@pytest.mark.parametrize(("run_period", "day_count"), [("july", 2), ("all", 5)])
def test_run_period_setting_selects_the_days(run_model, run_period, day_count):
    values, context = run_model(HOUSE + JULY_PERIOD, run_period=run_period)
    assert values["meter"] == pytest.approx(day_count * APPLIANCE_KWH_PER_WEEKDAY)
    assert context.notes == [f"The outputs cover {day_count} simulated days, not a year."]


def test_run_period_year_simulates_a_year_instead(run_model):
    idf = HOUSE.replace("No, No, No, No, Yes;", "No, No, No, No, No;") + JULY_PERIOD
    values, context = run_model(idf, run_period="year")
    assert values["meter"] == pytest.approx(261 * APPLIANCE_KWH_PER_WEEKDAY + 104 * 0.36 * 24 * 0.9)
    assert_matches_tabular_report(values, context)
    assert context.notes == []


def test_key_is_a_name_or_else_a_regular_expression(run_model):
    keys = ["*", "South window", "East (1) window", "West window", "(east|west).*"]
    outputs = {key: read_energy("Surface Window Heat Loss Energy", key=key) for key in keys}
    idf = HOUSE.replace("East window", "East (1) window")
    total, south, east, west, east_and_west = run_model(idf, outputs)[0].values()
    assert (total, east_and_west) == pytest.approx((south + east + west, east + west))
    with pytest.raises(RunFailedError, match='no "Zone Air Temperature" for the key "Attic"'):
        run_model(idf, {"a": {"variable": "Zone Air Temperature", "key": "Attic"}})


def test_hourly_aggregations_match_the_schedule(run_model):
    power = {"variable": "Zone Electric Equipment Electricity Rate"}
    outputs = {take: power | {"take": take} for take in ("min", "max", "mean")}
    outputs["both"] = power | {"take": "degree_hours", "below": 110, "above": 350}
    outputs["above"] = power | {"take": "degree_hours", "above": 350}
    expected = [108, 360, (15 * 360 + 9 * 108) / 24, 3 * (9 * 2 + 15 * 10), 3 * 15 * 10]
    assert list(run_model(HOUSE, outputs)[0].values()) == pytest.approx(expected)


def test_severe_error_fails_a_run_that_exits_with_status_0(run_model):
    idf = HOUSE.replace("0.04, 0.4, FullExterior, 25, 1", "1e-9, 1e-9, FullExterior, 2, 1")
    with pytest.raises(RunFailedError, match=r"(?s)Severe.*did not converge.*allow_severe"):
        run_model(idf)
    _, context = run_model(idf, allow_severe=["CheckWarmupConvergence"])
    assert "did not converge" in context.notes[0]


def test_hvac_templates_are_expanded(run_model):
    idf = HOUSE[: HOUSE.index("ZoneControl:Thermostat")] + (
        "HVACTemplate:Thermostat, Set points, Heating, , Cooling;"
        "HVACTemplate:Zone:IdealLoadsAirSystem, Home, Set points;"
    )
    values, context = run_model(idf)
    assert values["heating"] == pytest.approx(run_model(HOUSE)[0]["heating"], rel=0.01)
    assert_matches_tabular_report(values, context)


def test_placeholder_reads_inactive_variable_as_zero(run_model):
    variables = [{"name": name, "choices": [value]} for name, value in INPUTS.items()]
    variables.append({"name": "sauna", "low": 1, "high": 9, "active_if": "occupants > 3"})
    idf = HOUSE.replace("{{ 150 +", "{{ 1000 * sauna + 150 +")
    values, _ = run_model(idf, spec={"variables": variables})
    assert values["meter"] == pytest.approx(3 * APPLIANCE_KWH_PER_WEEKDAY)
