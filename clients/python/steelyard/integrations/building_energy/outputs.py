"""An entry of `outputs` in the model file."""

import re
from dataclasses import dataclass, field

from steelyard.integrations.building_energy.models import Fields

AGGREGATIONS = ("sum", "mean", "min", "max", "degree_hours")
REGULAR_EXPRESSION_CHARACTER = re.compile(r"[*+?()|\[\]\\.^${}]")


@dataclass(frozen=True)
class Output:
    """A variable or a meter, and its aggregation to one number. The fields are the entry's keys.

    `take` aggregates the hourly values, over all zones or surfaces unless `key` selects some. The
    repr is hashed into the model tag, so a change to it would prevent stored studies from resuming.
    """

    variable: str = ""
    meter: str = ""
    key: str = "*"
    take: str = "sum"
    below: float | None = None
    above: float | None = None
    divide_by: float = 1.0
    zone_multipliers: bool | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if bool(self.variable) == bool(self.meter):
            raise ValueError("an output needs exactly one of `variable` and `meter`")
        for text in (self.variable, self.meter, self.key):
            if not isinstance(text, str):
                raise ValueError(f"`variable`, `meter` and `key` must be text; quote {text!r}")
        if self.take not in AGGREGATIONS:
            raise ValueError(f"`take` must be one of {', '.join(AGGREGATIONS)}, got {self.take!r}")
        thresholds = [value for value in (self.below, self.above) if value is not None]
        if (self.take == "degree_hours") != bool(thresholds):
            raise ValueError("`below` or `above` must be set if and only if `take` is degree_hours")
        for value in [*thresholds, self.divide_by]:
            if not isinstance(value, int | float):
                raise ValueError(f"`below`, `above` and `divide_by` must be numbers, got {value!r}")
        if self.divide_by == 0:
            raise ValueError("`divide_by` must be nonzero, got 0")
        if self.meter and self.key != "*":
            raise ValueError(f"a `meter` has no `key`, got {self.key!r}")
        is_variable_sum = self.variable and self.take == "sum"
        if self.zone_multipliers not in ((None, True, False) if is_variable_sum else (None,)):
            raise ValueError("`zone_multipliers` is true or false, for the sum of a `variable`")

    @property
    def reporting_frequency(self) -> str:
        """Hourly rows are slow to write, and an energy total does not need them."""
        is_energy = bool(self.meter) or self.variable.lower().endswith(" energy")
        return "RunPeriod" if self.take == "sum" and is_energy else "Hourly"

    def build_request(self) -> tuple[str, Fields]:
        """Return the type and the fields of the object that makes EnergyPlus report this output."""
        frequency = {"reporting_frequency": self.reporting_frequency}
        if self.meter:
            return "Output:Meter", {"key_name": self.meter} | frequency
        # EnergyPlus would read a name such as "Office (north)" as a regular expression too.
        key = "*" if REGULAR_EXPRESSION_CHARACTER.search(self.key) else self.key
        return "Output:Variable", {"key_value": key, "variable_name": self.variable} | frequency

    def select_keys(self, keys: list[str]) -> list[str]:
        """Return the key that equals `key` or else those that match it as a regular expression."""
        if self.key in ("*", ""):
            return keys
        if equal_keys := [key for key in keys if key.lower() == self.key.lower()]:
            return equal_keys
        try:
            return [key for key in keys if re.fullmatch(self.key, key, re.IGNORECASE)]
        except re.error:
            return []
