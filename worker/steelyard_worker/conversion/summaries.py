"""Design summaries: one row for each design, aggregated over the scenarios.

The `outcomes` of a summary have 3m + p columns: the mean, the minimum and the maximum of each
objective, followed by the mean of each simulator output. The summaries of a fast simulator have 2m
more: the lower and upper bounds of each mean's 90% interval, which without noise equal the mean.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from steelyard.v1.session_pb2 import Design, Interval, Table
from steelyard_engine.designs import Designs
from steelyard_engine.risk.chance_constraints import satisfies_chance_constraint
from steelyard_engine.risk.measures import compute_weighted_mean
from steelyard_store import columns
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_worker.conversion.columns import ColumnEncoder
from steelyard_worker.conversion.spec import SpecEncoder

# The number of scenarios that represent the uncertainties in queries and menus.
SUMMARY_SCENARIO_COUNT = 64
# These are the prefixes of stored column names.
STATISTICS = ("mean", "low", "high")
INTERVAL_BOUNDS = ("interval_low", "interval_high")


def summarize_scenarios(
    encoder: SpecEncoder,
    inputs: Tensor,
    results: tuple[Tensor, Tensor],
    outputs: Tensor,
    weights: Tensor,
) -> Designs:
    """Return the summaries of the designs `inputs` (N, d), on the CPU.

    `results` are their outcomes (N, S, m) and violation (N, S), and `outputs` is (N, S, p).
    The violation of a summary is 0 if the design satisfies the chance constraint, NaN if it failed
    in every scenario, and otherwise its mean violation, in which a failure counts as 1.
    """
    outcomes, violation = results
    failed = outcomes.isnan().any(-1) | violation.isnan()
    outcomes = outcomes.masked_fill(failed[..., None], torch.nan)
    mean_outputs, _, _ = _compute_statistics(
        outputs.masked_fill(failed[..., None], torch.nan), weights
    )
    statistics = [*_compute_statistics(outcomes, weights), mean_outputs]
    violation = violation.masked_fill(failed, 1.0)
    required_probability = encoder.compiled_spec.constraint_probability
    feasible = satisfies_chance_constraint(violation == 0, weights, required_probability)
    mean_violation = torch.where(feasible, 0.0, violation @ weights)
    mean_violation = mean_violation.masked_fill(failed.all(1), torch.nan)
    return Designs(inputs.cpu(), torch.cat(statistics, -1).cpu(), mean_violation.cpu())


def append_interval_columns(
    encoder: SpecEncoder, summaries: Designs, intervals: Tensor | None
) -> Designs:
    """Return `summaries` with the `intervals` (N, m, 2) of their means. None means no noise."""
    means = encoder.problem.get_objective_values(summaries)
    bounds = (means, means) if intervals is None else intervals.to(means).unbind(-1)
    return replace(summaries, outcomes=torch.cat([summaries.outcomes, *bounds], -1))


def get_mean_outputs(encoder: SpecEncoder, summaries: Designs) -> Tensor:
    """Return the mean simulator outputs (N, p)."""
    start = len(STATISTICS) * len(encoder.spec.objectives)
    return summaries.outcomes[:, start : start + len(encoder.output_encoder.names)]


def has_noise(encoder: SpecEncoder, summaries: Designs) -> bool:
    """Return whether the interval of any mean has a positive width."""
    lows, highs = _get_interval_bounds(encoder, summaries)
    return bool((lows < highs).any())


def build_intervals(names: list[str], lows: Tensor, highs: Tensor) -> dict[str, Interval]:
    """Return an `Interval` for each of k names whose `lows` and `highs` (k,) are not NaN."""
    bounds = zip(names, lows.tolist(), highs.tolist(), strict=True)
    return {name: Interval(low=low, high=high) for name, low, high in bounds if low <= high}


def build_design_message(encoder: SpecEncoder, summaries: Designs, index: int) -> Design:
    """Return the `Design` message of row `index` of `summaries`, without its undefined values."""
    compiled_spec, summary = encoder.compiled_spec, summaries[index : index + 1]
    names, output_names = compiled_spec.objective_names, encoder.output_encoder.names
    statistics = summary.outcomes[0, : len(STATISTICS) * len(names)]
    means, lows, highs = statistics.view(len(STATISTICS), len(names))
    outcomes = zip(names, means.tolist(), strict=True)
    outputs = zip(output_names, get_mean_outputs(encoder, summary)[0].tolist(), strict=True)
    intervals = None
    if has_noise(encoder, summary):
        interval_lows, interval_highs = _get_interval_bounds(encoder, summary)
        intervals = build_intervals(names, interval_lows[0], interval_highs[0])
    return Design(
        inputs=encoder.build_input_map(encoder.variable_encoder.decode_columns(summary.inputs), 0),
        outcomes={name: mean for name, mean in outcomes if math.isfinite(mean)},
        details=columns.encode_values((name, mean) for name, mean in outputs if name not in names),
        ranges=build_intervals(names, lows, highs) if compiled_spec.uncertainty_names else None,
        intervals=intervals,
    )


def summaries_to_table(encoder: SpecEncoder, summaries: Designs) -> Table:
    """Return the table in which the event log stores the designs of a search."""
    if not summaries:
        return Table()
    inputs = encoder.decode_designs(summaries.inputs)
    arrays = {f"input:{name}": values for name, values in inputs.items()}
    # Columns that share a stored name hold the same values.
    stored_names = _get_stored_column_names(encoder.compiled_spec, has_noise(encoder, summaries))
    for name, values in zip(stored_names, summaries.outcomes.numpy().T, strict=True):
        arrays.setdefault(name, values)
    return columns.arrays_to_table(arrays | {"violation": summaries.violation.numpy()})


def table_to_summaries(encoder: SpecEncoder, table: Table) -> Designs:
    """Invert `summaries_to_table`. A column that a later spec update introduced is NaN."""
    variable_names, arrays = encoder.compiled_spec.variable_names, columns.table_to_arrays(table)
    has_intervals = any(name.startswith(INTERVAL_BOUNDS) for name in arrays)
    stored_names = _get_stored_column_names(encoder.compiled_spec, has_intervals)
    row_count = columns.count_rows(table)
    if not row_count:
        return Designs.empty(len(variable_names), len(stored_names))
    missing_values = np.full(row_count, np.nan)
    values = {name: arrays.get(f"input:{name}", missing_values) for name in variable_names}
    inputs = encoder.variable_encoder.encode_columns(values, row_count)
    arrays = dict.fromkeys(stored_names, missing_values) | arrays
    return Designs(
        encoder.problem.space.canonicalize_inputs(inputs),
        ColumnEncoder(stored_names).encode_columns(arrays, row_count),
        torch.from_numpy(arrays["violation"]),
    )


def _compute_statistics(values: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the mean, minimum and maximum (N, k) of `values` (N, S, k), ignoring NaN."""
    if len(weights) == 1:
        return values[:, 0], values[:, 0], values[:, 0]
    minimum, maximum = values.nan_to_num(torch.inf).amin(1), values.nan_to_num(-torch.inf).amax(1)
    # Clamping removes the rounding error from the mean of a value that no scenario changes.
    return compute_weighted_mean(values, weights).clamp(minimum, maximum), minimum, maximum


def _get_interval_bounds(encoder: SpecEncoder, summaries: Designs) -> tuple[Tensor, ...]:
    """Return the lower and upper bounds (N, m), or (N, 0) if `summaries` have no such columns."""
    start = len(STATISTICS) * len(encoder.spec.objectives) + len(encoder.output_encoder.names)
    return tuple(summaries.outcomes[:, start:].tensor_split(len(INTERVAL_BOUNDS), -1))


def _get_stored_column_names(compiled_spec: CompiledSpec, has_intervals: bool) -> list[str]:
    """Return the stored name of each summary column. One that equals the mean has its name."""

    def get_names(prefixes: tuple[str, ...], differs_from_mean: bool) -> list[str]:
        return [
            f"{prefix if differs_from_mean else 'mean'}:{name}"
            for prefix in prefixes
            for name in compiled_spec.objective_names
        ]

    names = get_names(STATISTICS, bool(compiled_spec.uncertainty_names))
    if compiled_spec.output_names:
        names += [f"output:{name}" for name in compiled_spec.output_names]
        names += get_names(INTERVAL_BOUNDS, has_intervals)
    return names
