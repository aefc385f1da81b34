"""The zone multipliers that EnergyPlus applies to meters, but not to a zone's own variables."""

import re
import sqlite3
from functools import cached_property
from pathlib import Path

from steelyard.integrations.building_energy.outputs import Output
from steelyard.simulators.errors import RunFailedError

# A line of eplusout.mtd, such as "Meters for 8,HALL:Lights Electricity Energy [J] * 5  (...)".
METERED_VARIABLE = re.compile(r"^ Meters for \d+,(.*?) \[[^]]*\](?: \* (\d+)\b.*)?$", re.MULTILINE)
# The units of quantities that are proportional to the number of zones.
EXTENSIVE_UNITS = ("J", "W", "kg", "kg/s", "kgWater/s", "m3", "m3/s", "L")
# By the start of a variable's name, the table that gives the zone of each of its keys.
KEY_TABLES = {
    "surface ": "Surfaces",
    "people ": "NominalPeople",
    "lights ": "NominalLighting",
    "electric equipment ": "NominalElectricEquipment",
    "gas equipment ": "NominalGasEquipment",
    "steam equipment ": "NominalSteamEquipment",
    "hot water equipment ": "NominalHotWaterEquipment",
    "other equipment ": "NominalOtherEquipment",
    "infiltration ": "NominalInfiltration",
    "ventilation ": "NominalVentilation",
}
# The heat balance is solved for one copy of a zone, and the HVAC system for all its copies.
SINGLE_ZONE_VARIABLE = re.compile(
    r"(zone|space|enclosure) (people|lights|(electric|gas|steam|hot water|other) equipment|ite"
    r"|total internal|infiltration|ventilation|mixing|((ex|in)terior )?windows|opaque surface"
    r"|air heat balance(?! system)|air system|predicted) "
)
HVAC_VARIABLE = re.compile(
    r"zone (system predicted|mechanical ventilation|ideal loads|air heat balance system air) ",
)


class ZoneMultipliers:
    """Finds the number of copies that each series of one run stands for."""

    def __init__(self, database: sqlite3.Connection, meter_details_path: Path) -> None:
        self._database, self._meter_details_path = database, meter_details_path
        self._multipliers_by_table: dict[str, dict[str, float]] = {}

    def get_multiplier(self, output: Output, key: str, unit: str) -> float:
        """Return the factor of the series `key` in the sum of `output`."""
        name = output.variable.lower()
        is_extensive = unit in EXTENSIVE_UNITS or name.endswith(" occupant count")
        if (
            output.take != "sum"
            or output.meter
            or output.zone_multipliers is False
            or not (is_extensive or output.zone_multipliers)
            or set(self._load_multipliers("Zones").values()) <= {1}
        ):
            return 1
        table = next((KEY_TABLES[x] for x in KEY_TABLES if name.startswith(x)), "Zones")
        multiplier = self._load_multipliers(table).get(key.upper())
        if output.zone_multipliers and multiplier is not None:
            return multiplier
        if (meter_multiplier := self._meter_multipliers.get(f"{key}:{name}".upper())) is not None:
            return meter_multiplier
        is_per_zone = SINGLE_ZONE_VARIABLE.match(name) or table != "Zones"
        if is_per_zone and multiplier is not None:
            return multiplier
        if is_per_zone or output.zone_multipliers:
            raise RunFailedError(
                f'The model has zone multipliers, and the zone of "{key}" is unknown. Read '
                f'a zone\'s variable or a meter instead of "{output.variable}", or set '
                "`zone_multipliers: false`."
            )
        if multiplier in (None, 1) or HVAC_VARIABLE.match(name):
            return 1
        raise RunFailedError(
            f'The zone "{key}" has the multiplier {multiplier:g}, and it is unknown whether '
            f'"{output.variable}" includes it. Set `zone_multipliers` to true or false.'
        )

    def _load_multipliers(self, table: str) -> dict[str, float]:
        """Return the zone multiplier of each object in `table`. A shading surface has no zone."""
        if table not in self._multipliers_by_table:
            column = {"Zones": "Item.ZoneName", "Surfaces": "SurfaceName"}.get(table, "ObjectName")
            rows = self._database.execute(
                f"SELECT {column}, ifnull(Zones.Multiplier * Zones.ListMultiplier, 1) "
                f"FROM {table} AS Item LEFT JOIN Zones USING (ZoneIndex)"
            )
            self._multipliers_by_table[table] = {name.upper(): factor for name, factor in rows}
        return self._multipliers_by_table[table]

    @cached_property
    def _meter_multipliers(self) -> dict[str, int]:
        """The factor with which the meters count each variable, by "KEY:NAME"."""
        text = self._meter_details_path.read_text(encoding="utf-8", errors="replace")
        return {name.upper(): int(factor or 1) for name, factor in METERED_VARIABLE.findall(text)}
