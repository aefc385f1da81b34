"""Robustness and sensitivity analyses."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from steelyard.tabular import Record, Tabular, merge_columns
from steelyard.types.aliases import Values
from steelyard.types.designs import Design, Estimate, build_design_record, flatten_estimate

SCALAR_MEASURES = (
    "coverage",
    "mean_rank",
    "proximity",
    "var_hypervolume",
    "feasibility",
    "expected_utility",
    "utility_cvar",
)
TAIL_MEASURES = ("worst_case", "cvar")
"""For an objective with a target, these measures are distances from the target."""


@dataclass(frozen=True)
class RobustDesign:
    """A design with its robustness measures.

    The intervals map a measure's name to its lower and upper bound. Only top designs have them.
    """

    inputs: Values
    row: int | None
    coverage: float
    mean_rank: float
    proximity: float
    mean_outcomes: dict[str, float]
    worst_case: dict[str, float]
    cvar: dict[str, float]
    var_hypervolume: float
    feasibility: float
    expected_utility: float | None
    utility_cvar: float | None
    value_at_risk: list[dict[str, float]]
    model_interval: dict[str, tuple[Any, Any]]
    sampling_interval: dict[str, tuple[Any, Any]]


@dataclass(frozen=True)
class ConditionalFront(Tabular):
    """The Pareto front with the uncertainties fixed at `conditions`."""

    conditions: Values
    designs: list[Design]

    def iterate_records(self) -> Iterator[Record]:
        return (build_design_record(design, {}, {}) for design in self.designs)


@dataclass(frozen=True)
class Analysis(Tabular):
    """A robustness analysis. `designs` is sorted best first; `study` describes the surrogate.

    The `worst_case` and `cvar` of `distance_objectives` are distances from their targets.
    """

    designs: list[RobustDesign]
    top_count: int
    scenario_count: int
    origin: dict[str, float]
    var_reference: dict[str, float]
    fronts: list[ConditionalFront]
    notes: list[str]
    study: dict[str, Any] | None
    distance_objectives: list[str] = field(default_factory=list)

    @property
    def top(self) -> list[RobustDesign]:
        """The best `top_count` designs."""
        return self.designs[: self.top_count]

    def iterate_records(self) -> Iterator[Record]:
        for rank, design in enumerate(self.designs, 1):
            measures = {name: getattr(design, name) for name in ("row", *SCALAR_MEASURES)}
            measures = {name: value for name, value in measures.items() if value is not None}
            for measure in TAIL_MEASURES:
                for name, value in getattr(design, measure).items():
                    suffix = "_distance" if name in self.distance_objectives else ""
                    measures[f"{name}_{measure}{suffix}"] = value
            yield merge_columns({"rank": rank}, design.inputs | design.mean_outcomes, measures)

    def _list_captions(self) -> Iterable[str]:
        return self.notes


class SensitivityIndices(Tabular, dict[str, dict[str, Estimate]]):
    """Total Sobol indices, by objective and then by variable or uncertainty."""

    def iterate_records(self) -> Iterator[Record]:
        for objective, effects in self.items():
            for name, effect in effects.items():
                labels = {"objective": objective, "input": name}
                yield labels | flatten_estimate("total_effect", effect)
