"""Reading the outputs of a finished run from eplusout.sql."""

import sqlite3
from pathlib import Path

import numpy as np

from steelyard.integrations.building_energy.multipliers import ZoneMultipliers
from steelyard.integrations.building_energy.outputs import Output
from steelyard.simulators.errors import RunFailedError

SERIES_QUERY = """
    SELECT ifnull(KeyValue, ''), ReportDataDictionaryIndex, Units, Type FROM ReportDataDictionary
    WHERE Name = ? COLLATE NOCASE AND IsMeter = ? AND replace(ReportingFrequency, ' ', '') = ?
"""
# Environments of type 3 are run periods, as opposed to design days and sizing simulations.
VALUES_QUERY = """
    SELECT ReportDataDictionaryIndex, Value, Interval / 60.0
    FROM ReportData JOIN Time USING (TimeIndex)
    JOIN EnvironmentPeriods USING (EnvironmentPeriodIndex)
    WHERE EnvironmentType = 3 AND ReportDataDictionaryIndex IN ({indices})
"""
DAY_COUNT_QUERY = """
    SELECT sum(DayCount) FROM (
        SELECT max(SimulationDays) AS DayCount
        FROM Time JOIN EnvironmentPeriods USING (EnvironmentPeriodIndex)
        WHERE EnvironmentType = 3 GROUP BY EnvironmentPeriodIndex
    )
"""


class RunResults:
    """The results in the output directory of one run. Close it after use."""

    def __init__(self, directory: Path) -> None:
        path = directory / "eplusout.sql"
        if not path.exists():
            raise RunFailedError(f"EnergyPlus exited with status 0, but wrote no {path.name}.")
        self._database = sqlite3.connect(path)
        # Names have the encoding of the template, which need not be UTF-8.
        self._database.text_factory = lambda data: data.decode(errors="replace")
        self._multipliers = ZoneMultipliers(self._database, directory / "eplusout.mtd")

    def close(self) -> None:
        self._database.close()

    def count_simulated_days(self) -> int:
        """Return the length of the run periods, or 0 if nothing was reported in them."""
        return int(self._database.execute(DAY_COUNT_QUERY).fetchone()[0] or 0)

    def read_value(self, output: Output) -> float:
        """Return the aggregated value of `output` over the run periods."""
        parameters = output.variable or output.meter, bool(output.meter), output.reporting_frequency
        # Overlapping requests may repeat a series, so one is kept per key.
        series_by_key = {
            row[0]: row[1:] for row in self._database.execute(SERIES_QUERY, parameters)
        }
        keys = output.select_keys(list(series_by_key))
        indices = ", ".join(str(series_by_key[key][0]) for key in keys)
        rows = self._database.execute(VALUES_QUERY.format(indices=indices)).fetchall()
        if not rows:
            raise RunFailedError(self._describe_missing_value(output))
        row_indices, values, hours = np.array(rows, dtype=float).T
        for key in keys:
            index, unit, storage_type = series_by_key[key]
            is_in_series = row_indices == index
            values[is_in_series] *= self._multipliers.get_multiplier(output, key, unit)
            if storage_type == "Avg" and output.reporting_frequency == "RunPeriod":
                values[is_in_series] *= hours[is_in_series]
        if output.take == "degree_hours":
            low = -np.inf if output.below is None else output.below
            high = np.inf if output.above is None else output.above
            total = np.maximum(low - values, values - high).clip(min=0).sum()
        else:
            total = getattr(values, output.take)()
        return float(total) / output.divide_by

    def _describe_missing_value(self, output: Output) -> str:
        query = "SELECT 1 FROM EnvironmentPeriods WHERE EnvironmentType = 3"
        if not self._database.execute(query).fetchone():
            return (
                "EnergyPlus simulated no run period. The template needs a RunPeriod, and Yes for "
                '"Run Simulation for Weather File Run Periods" in SimulationControl; or set '
                "`run_period: year` in the model file."
            )
        key = "" if output.key == "*" else f' for the key "{output.key}"'
        return f'EnergyPlus reported no "{output.variable or output.meter}"{key}. Check the name.'
