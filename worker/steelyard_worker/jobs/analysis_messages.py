"""Conversion of a robustness analysis to the messages that clients read."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from torch import Tensor

from steelyard.v1 import analysis_pb2 as pb
from steelyard_engine.pareto.dominance import find_conditional_front
from steelyard_engine.robustness import MeasureIntervals, Measures, RobustnessAnalysis
from steelyard_worker.sources.analysis_grid import AnalysisGrid

MAX_DESIGNS_WITH_VALUE_AT_RISK = 32
MAX_FRONT_SIZE = 1_000

MOSTLY_NONDOMINATED_NOTE = (
    "Nearly every design is non-dominated, so coverage, rank and proximity say little. "
    "Compare worst cases or CVaR, or use fewer objectives."
)


def build_analysis_header(
    grid: AnalysisGrid, analysis: RobustnessAnalysis, options: pb.AnalysisOptions, top_count: int
) -> pb.Analysis:
    """Return the `Analysis` message without its designs."""
    problem, names = grid.encoder.problem, grid.encoder.compiled_spec.objective_names
    header = pb.Analysis(
        design_count=len(grid.outcomes),
        scenario_count=len(analysis.weights),
        top_count=top_count,
        origin=_map_finite_values(names, analysis.origin.tolist()),
        var_reference=_map_finite_values(names, analysis.reference_point.tolist()),
        distance_objectives=[names[index] for index in analysis.distance_objective_indices],
        study=grid.prediction.study if grid.prediction else None,
    )
    if analysis.is_mostly_nondominated:
        header.notes.append(MOSTLY_NONDOMINATED_NOTE)
    if not analysis.chance_feasible.any():
        percent = 100 * problem.constraint_probability
        condition = "meets the constraints" if grid.encoder.spec.constraints else "has outcomes"
        header.notes.append(f"No design {condition} {percent:g}% of the time.")
    for conditions, results in zip(options.conditions, grid.conditional_results, strict=True):
        outcomes, violation = results
        front = header.fronts.add(conditions=conditions.values)
        indices = find_conditional_front(outcomes, violation, problem.objectives).tolist()
        stride = 1 + len(indices) // MAX_FRONT_SIZE
        for index in indices[::stride]:
            design = grid.build_design_message(index)
            design.outcomes.update(_map_finite_values(names, outcomes[index].tolist()))
            front.designs.append(design)
    return header


def build_robust_designs(
    grid: AnalysisGrid,
    analysis: RobustnessAnalysis,
    ranking: Tensor,
    utilities: dict[str, Tensor],
    intervals: dict[str, MeasureIntervals],
) -> Iterator[pb.RobustDesign]:
    """Yield the message of each design in `ranking`.

    The keys of `utilities` and `intervals` are field names. Intervals cover the first designs.
    """
    names = grid.encoder.compiled_spec.objective_names
    bounds_by_field = {field: _convert_intervals(names, intervals[field]) for field in intervals}
    ranked_measures = _convert_measures(names, analysis.measures, ranking)
    for rank, (index, measures) in enumerate(zip(ranking.tolist(), ranked_measures, strict=True)):
        message = pb.RobustDesign(design=grid.build_design_message(index), measures=measures)
        message.design.outcomes.update(measures.mean_outcomes)
        for field, values in utilities.items():
            setattr(message, field, float(values[index]))
        for field, bounds in bounds_by_field.items():
            if rank < len(bounds):
                getattr(message, field).CopyFrom(bounds[rank])
        if rank < MAX_DESIGNS_WITH_VALUE_AT_RISK:
            for point in analysis.compute_var_points(index).tolist():
                message.value_at_risk.add(outcomes=_map_finite_values(names, point))
        yield message


def _convert_intervals(names: Sequence[str], intervals: MeasureIntervals) -> list[pb.Bounds]:
    lows, highs = _convert_measures(names, intervals.low), _convert_measures(names, intervals.high)
    return [pb.Bounds(low=low, high=high) for low, high in zip(lows, highs, strict=True)]


def _convert_measures(
    names: Sequence[str], measures: Measures, indices: Tensor | slice = slice(None)
) -> Iterator[pb.Measures]:
    """Yield one message for each design. The dataclass and the message have the same fields."""
    columns = {field: tensor[indices].tolist() for field, tensor in vars(measures).items()}
    for row in zip(*columns.values(), strict=True):
        fields: dict[str, Any] = {
            field: _map_finite_values(names, value) if isinstance(value, list) else value
            for field, value in zip(columns, row, strict=True)
        }
        yield pb.Measures(**fields)


def _map_finite_values(names: Sequence[str], values: Sequence[float]) -> dict[str, float]:
    return {name: value for name, value in zip(names, values, strict=True) if math.isfinite(value)}
