"""Designs, and lists of them."""

from collections.abc import Iterable, Iterator
from dataclasses import InitVar, dataclass, field
from typing import NamedTuple

from steelyard.tabular import Record, Tabular, merge_columns
from steelyard.types.aliases import Values


class Estimate(NamedTuple):
    """A point estimate with its central 90% credible interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Design(Tabular):
    """A design with its outcomes.

    `details` holds the other columns or outputs, and `row` the row number in the table's file.
    Under uncertainty, `outcomes` are means over the scenarios, and `ranges` their minima and
    maxima. If a surrogate `predicted` them, the `predicted_objectives` have 90% `intervals`.
    """

    inputs: Values
    outcomes: dict[str, float]
    details: Values = field(default_factory=dict)
    row: int | None = None
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    predicted: bool = False
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    run_count: int = 0
    predicted_objectives: list[str] = field(default_factory=list)

    def iterate_records(self) -> Iterator[Record]:
        yield build_design_record(self, {}, {})


class PredictionList(Tabular, list[Design]):
    """The designs of `predict_outcomes`, in the order of its inputs."""

    def iterate_records(self) -> Iterator[Record]:
        return (build_design_record(design, {}, {}) for design in self)


@dataclass(eq=False, repr=False)
class DesignList(Tabular, list[Design]):
    """All evaluated designs: the non-dominated ones, then other feasible ones, then the rest."""

    designs: InitVar[Iterable[Design]]
    nondominated_count: int
    feasible_count: int

    def __post_init__(self, designs: Iterable[Design]) -> None:
        self.extend(designs)

    def iterate_records(self) -> Iterator[Record]:
        for index, design in enumerate(self):
            flags = {
                "nondominated": index < self.nondominated_count,
                "feasible": index < self.feasible_count,
            }
            yield build_design_record(design, {}, flags)


def build_design_record(design: Design, leading: Record, trailing: Record) -> Record:
    """Return a design's values as one record, between the columns `leading` and `trailing`."""
    metadata: Record = {} if design.row is None else {"row": design.row}
    if design.predicted or design.run_count:
        metadata |= {"predicted": design.predicted, "run_count": design.run_count}
    for name, (low, high) in design.intervals.items():
        metadata |= {f"{name}_low": low, f"{name}_high": high}
    for name, (low, high) in design.ranges.items():
        metadata |= {f"{name}_min": low, f"{name}_max": high}
    details = {name: x for name, x in design.details.items() if name not in design.outcomes}
    return merge_columns(leading, design.inputs | design.outcomes | details, metadata | trailing)


def flatten_estimate(name: str, estimate: Estimate) -> Record:
    """Return the columns NAME, NAME_low and NAME_high."""
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
