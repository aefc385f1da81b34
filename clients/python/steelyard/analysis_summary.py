"""The title, table and footnotes of a robustness analysis, for the terminal and the report."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from steelyard.formatting import format_count, format_number, format_rows
from steelyard.labels import format_label
from steelyard.session import Session
from steelyard.tabular import align_records
from steelyard.types import Analysis, RobustDesign
from steelyard.types.analyses import TAIL_MEASURES

_PERCENTAGE_MEASURES = ("coverage", "proximity", "feasibility")
# These measures have one value per objective.
_OUTCOME_MEASURE_LABELS = {"mean_outcomes": "mean", "worst_case": "worst", "cvar": "CVaR"}


def format_title(analysis: Analysis, order_by: str, shown_count: int) -> str:
    """Return the title of a table of the best `shown_count` designs."""
    designs = format_count(len(analysis.designs), "design")
    scenarios = format_count(analysis.scenario_count, "scenario")
    return f"The best {shown_count} by {order_by.replace('_', ' ')}, of {designs} in {scenarios}"


def format_ranking(
    session: Session, designs: Sequence[RobustDesign], order_by: str
) -> tuple[list[str], list[tuple[str, ...]]]:
    """Return the headers, and a row per design with its rank, inputs, measures and outcomes."""
    statistic = order_by if order_by in _OUTCOME_MEASURE_LABELS else "mean_outcomes"
    measure_names = ["coverage", "proximity"]
    if session.message.spec.constraints:
        measure_names.append("feasibility")
    measure_names.append(order_by)
    input_names, inputs = format_rows(
        align_records([({"row": x.row} if x.row else {}) | x.inputs for x in designs], "")
    )
    measure_names, measures = format_rows(
        [_format_measures(design, measure_names, order_by) for design in designs]
    )
    objective_names, outcomes = format_rows([getattr(design, statistic) for design in designs])
    headers = [
        "rank",
        *(format_label(session, name) for name in input_names),
        *(name.replace("_", " ") for name in measure_names),
        *(_format_outcome_header(session, statistic, name) for name in objective_names),
    ]
    rows = zip(inputs, measures, outcomes, strict=True)
    return headers, [sum(parts, (str(rank),)) for rank, parts in enumerate(rows, 1)]


def format_footnotes(analysis: Analysis, order_by: str, shown_count: int) -> Iterator[str]:
    """Yield the sentences that explain the table of `format_ranking`."""
    best = analysis.designs[0]
    ties = sum(getattr(design, order_by) == getattr(best, order_by) for design in analysis.designs)
    if ties > shown_count:
        yield f"{ties} designs are level with the first, so this measure does not single one out."
    yield (
        "Coverage is the chance that no other design beats it. Proximity is how near the front it "
        f"lies on average, measured from {format_assignments(analysis.origin)}."
    )
    intervals = best.model_interval or best.sampling_interval
    if order_by in intervals and order_by not in _OUTCOME_MEASURE_LABELS:
        source = "the surrogate's uncertainty" if best.model_interval else "the sample of scenarios"
        yield f"Ranges are 90% intervals for {source}."


def format_assignments(values: Mapping[str, Any]) -> str:
    """Return text such as "price = 0.3, weather = cold"."""
    return ", ".join(f"{name} = {format_number(value)}" for name, value in values.items())


def _format_outcome_header(session: Session, statistic: str, objective_name: str) -> str:
    label = format_label(session, objective_name)
    objective = next(x for x in session.message.spec.objectives if x.name == objective_name)
    if statistic in TAIL_MEASURES and objective.HasField("target"):
        label = f"distance of {label} from {format_number(objective.target)}"
    return f"{_OUTCOME_MEASURE_LABELS[statistic]} {label}"


def _format_measures(design: RobustDesign, names: Sequence[str], order_by: str) -> dict[str, str]:
    """Format the scalar measures among `names`. The one named `order_by` gets its interval."""
    intervals = design.model_interval or design.sampling_interval
    texts = {}
    for name in names:
        value = getattr(design, name)
        if not isinstance(value, float):
            continue
        format_spec = ".0%" if name in _PERCENTAGE_MEASURES else "#.4g"
        texts[name] = format(value, format_spec)
        if name == order_by and name in intervals:
            low, high = (format(bound, format_spec) for bound in intervals[name])
            if low != high:
                texts[name] += f" ({low}–{high})"
    return texts
