"""Editing a model so that its database holds each requested value exactly once."""

from collections.abc import Iterable

from steelyard.integrations.building_energy.models import BuildingModel, Fields
from steelyard.integrations.building_energy.outputs import Output
from steelyard.names import format_name_list
from steelyard.simulators.errors import BrokenSimulatorError

WHOLE_YEAR: Fields = {
    "begin_month": 1,
    "begin_day_of_month": 1,
    "end_month": 12,
    "end_day_of_month": 31,
    "end_year": "",
}


def request_outputs(model: BuildingModel, outputs: Iterable[Output]) -> None:
    """Replace the model's output requests by those of `outputs`.

    A scheduled or cumulative request of the template would add a second series with the same name.
    OutputControl:Files can suppress the database and the meter details. The database does not flag
    warm-up hours reliably, so they must not be reported.
    """
    model.remove_objects("Output:Variable|Output:Meter(:.*)?|OutputControl:Files")
    model.remove_diagnostic("ReportDuringWarmup")
    if not model.list_names("Output:SQLite"):
        model.add_object("Output:SQLite", {"option_type": "Simple"})
    for output in outputs:
        model.add_object(*output.build_request())


def select_run_period(model: BuildingModel, run_period: str | None) -> None:
    """Apply the model file's `run_period`: "year", "all", or the name of one RunPeriod."""
    names = model.list_names("RunPeriod")
    if run_period is None:
        if len(names) > 1:
            raise BrokenSimulatorError(
                f"The template has {len(names)} run periods, {format_name_list(names)}, whose sum "
                "would pass for one period's. In the model file, set `run_period` to year (to "
                "simulate 1 January to 31 December instead), to all (to add them), or to one name."
            )
        return
    model.update_objects(
        "SimulationControl", {"run_simulation_for_weather_file_run_periods": "Yes"}
    )
    matching_names = [name for name in names if name.lower() == run_period.lower()]
    if run_period == "year" and names:
        model.remove_objects("RunPeriod", kept_name=names[0])
        model.update_objects("RunPeriod", WHOLE_YEAR)
    elif run_period != "all":
        if not matching_names:
            raise BrokenSimulatorError(
                f'`run_period` is "{run_period}", but the template\'s RunPeriod objects are: '
                f"{format_name_list(names) or 'none'}."
            )
        model.remove_objects("RunPeriod", kept_name=matching_names[0])
