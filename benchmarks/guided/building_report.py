"""Write the building guide's results: python -m benchmarks.guided.building_report"""

import json
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.tables.report import format_markdown_table
from examples.building.simulated_person import compute_disutility
from examples.building.simulator import SPEC_PATH
from examples.building.table import compute_outcomes
from steelyard.specs import message_to_dict, read_spec
from steelyard.types import Values
from steelyard_store.specs.compiled import CompiledSpec

ROOT = Path(__file__).parents[2]
RECORD_PATH = Path("benchmarks/results/guided_building.json")
GUIDE_PATH, IMAGE_DIRECTORY = Path("docs/guides/building.md"), Path("docs/img")
SCENARIO_COUNT = 8
COMPILED_SPEC = CompiledSpec.from_spec(read_spec(SPEC_PATH))
LABELS = {each.name: f"{each.name} [{each.unit}]" for each in COMPILED_SPEC.spec.objectives}
Record = dict[str, Any]


def compute_simulated_means(record: Record, inputs: Values) -> dict[str, float]:
    """Return a design's means over the scenarios that all selected designs were run in."""
    shared = set.intersection(
        *(
            set(_get_runs_by_scenario(record, each))
            for each in get_selected_designs(record).values()
        )
    )
    if len(shared) != SCENARIO_COUNT:
        raise ValueError(f"The chosen designs share {len(shared)} scenarios, not {SCENARIO_COUNT}.")
    runs = [
        values
        for scenario, values in _get_runs_by_scenario(record, inputs).items()
        if scenario in shared
    ]
    outcomes = [compute_outcomes(COMPILED_SPEC, values)[0] for values in runs]
    means = {name: float(np.mean([each[name] for each in outcomes])) for name in LABELS}
    disutilities, peaks = (
        list(map(compute_disutility, outcomes)),
        [values["peak_co2"] for values in runs],
    )
    return means | {"highest CO₂": max(peaks), "true disutility": float(np.mean(disutilities))}


def get_selected_designs(record: Record) -> dict[str, Values]:
    baseline, learned = (
        message_to_dict(COMPILED_SPEC.spec)["baseline"],
        record["predicted"][0]["inputs"],
    )
    return {"baseline": baseline, **record["picks"], "learned utility": learned}


def format_summary(record: Record) -> str:
    outage, runs, budget = record["outage"], record["runs"], record["budget"]
    failed = sum(state == "failed" for state, _ in runs)
    summary = _wrap_paragraph(
        f"After {outage['runs before']} runs and {outage['answers before']} answers, with "
        f"{outage['runs in flight']} more in flight, all {outage['processes killed']} processes of "
        "the service, Redis and the simulators were killed with SIGKILL and started again. "
        f"That lost {outage['runs lost']} runs and {outage['answers lost']} answers. The study "
        f"ended with {record['answers']} answers and {len(runs)} simulations, of which "
        f"{len(runs) - budget} confirm the designs below and {failed} failed."
    )
    return f"{summary}\n\n![The disutility and the outcomes of each run](../img/building_runs.png)"


def format_comparison(record: Record) -> str:
    designs = get_selected_designs(record)
    results = [compute_simulated_means(record, inputs) for inputs in designs.values()]
    rows = [
        [name, *(_format_cell(each[name]) for each in designs.values())]
        for name in COMPILED_SPEC.variable_names
    ]
    rows += [[name, *(f"{each[name]:,.0f}" for each in results)] for name in results[0]]
    disutilities = {
        name: each["true disutility"] for name, each in zip(designs, results, strict=True)
    }
    learned = disutilities.pop("learned utility")
    differences = [
        f"{abs(other - learned):,.0f} EUR {'below' if learned <= other else 'above'} *{name}*"
        for name, other in disutilities.items()
    ]
    coverages = [
        row[0] for row in record["candidates"] if row[2] >= COMPILED_SPEC.constraint_probability
    ]
    summary = _wrap_paragraph(
        f"The disutility of the learned utility's design is {', '.join(differences[:-1])} and "
        f"{differences[-1]}. Of {len(record['candidates'])} candidates, {len(coverages)} meet the "
        f"chance constraint. The highest coverage is {max(coverages):.2f}, reached by "
        f"{coverages.count(max(coverages))}."
    )
    image = "![The chosen designs among the candidates](../img/building_choices.png)"
    return f"{format_markdown_table(['', *designs], rows)}\n\n{summary}\n\n{image}"


def format_menus(record: Record) -> str:
    rows = [
        [
            f"{stage} {rank}",
            ", ".join(map(_format_cell, design["inputs"].values())),
            design["run_count"],
            *(_format_with_interval(design, name) for name in LABELS),
        ]
        for stage in ("predicted", "confirmed")
        for rank, design in enumerate(record[stage], 1)
    ]
    pairs = [
        (before["outcomes"][name], *before["intervals"][name], after["outcomes"][name])
        for before in record["predicted"]
        for after in record["confirmed"]
        if before["inputs"] == after["inputs"]
        for name in LABELS
    ]
    summary = "No design stayed on the menu."
    if pairs:
        predicted, low, high, confirmed = np.array(pairs).T
        summary = (
            f"For the designs on both menus, {((low <= confirmed) & (confirmed <= high)).sum()} of "
            f"{len(pairs)} outcomes stayed within their predicted intervals. The largest change "
            f"was {np.abs(confirmed / predicted - 1).max():.2%} of the value."
        )
    table = format_markdown_table(["Menu", "Inputs", "Runs", *LABELS.values()], rows)
    return f"{table}\n\n{_wrap_paragraph(summary)}"


def plot_runs(record: Record, path: Path) -> None:
    runs = record["runs"][: record["budget"]]
    run_numbers = 1 + np.flatnonzero([state == "succeeded" for state, _ in runs])
    results = [compute_outcomes(COMPILED_SPEC, runs[number - 1][1]) for number in run_numbers]
    is_feasible = np.array([feasible for _, feasible in results])
    disutilities = np.array([compute_disutility(outcomes) for outcomes, _ in results])
    cost, discomfort = ([each[name] for each, _ in results] for name in ("cost", "discomfort"))
    figure = Figure(figsize=(10.5, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.plot(run_numbers[is_feasible], disutilities[is_feasible], ".", label="run")
    left.plot(
        run_numbers[~is_feasible],
        disutilities[~is_feasible],
        "x",
        color="C3",
        label="run over the CO₂ limit",
    )
    left.axvline(record["outage"]["runs before"], color="0.6", label="outage")
    left.set(xlabel="run", ylabel="the person's true disutility [EUR]")
    figure.legend(loc="outside upper left", ncols=3)
    figure.colorbar(right.scatter(cost, discomfort, c=run_numbers, s=14), label="run")
    right.set(xlabel=LABELS["cost"], ylabel=LABELS["discomfort"])
    figure.savefig(path, dpi=110)


def plot_selected_designs(record: Record, path: Path) -> None:
    feasible_means = np.array(
        [row[3:] for row in record["candidates"] if row[2] >= COMPILED_SPEC.constraint_probability]
    )
    figure, names = Figure(figsize=(10.5, 4), layout="constrained"), list(LABELS)
    for axes, column in zip(figure.subplots(1, 2), (1, 2), strict=True):
        axes.plot(
            feasible_means[:, 0],
            feasible_means[:, column],
            ".",
            color="0.8",
            label="predicted designs",
        )
        for (label, inputs), marker in zip(
            get_selected_designs(record).items(), "sD^v*", strict=True
        ):
            means = compute_simulated_means(record, inputs)
            axes.plot(means["cost"], means[names[column]], marker, markersize=11, label=label)
        axes.set(xlabel=LABELS["cost"], ylabel=LABELS[names[column]])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=6)
    figure.savefig(path, dpi=110)


def _get_runs_by_scenario(record: Record, inputs: Values) -> dict[tuple[str, ...], Values]:
    """Return a design's successful runs, by scenario."""
    return {
        tuple(_format_cell(values[name]) for name in COMPILED_SPEC.uncertainty_names): values
        for state, values in record["runs"]
        if state == "succeeded"
        and all(_format_cell(values[n]) == _format_cell(v) for n, v in inputs.items())
    }


def _wrap_paragraph(text: str) -> str:
    return textwrap.fill(text, 100)


def _format_cell(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:g}"


def _format_with_interval(design: Values, name: str) -> str:
    low, high = design["intervals"][name]
    return f"{design['outcomes'][name]:,.0f} ({low:,.0f} to {high:,.0f})"


def write_report(root: Path) -> None:
    """Write the plots and the guide under `root`, from the record stored there."""
    record, guide = (
        json.loads((root / RECORD_PATH).read_text()),
        (ROOT / GUIDE_PATH).read_text("utf-8"),
    )
    sections = {"course": format_summary, "menus": format_menus, "comparison": format_comparison}
    for marker, format_section in sections.items():
        start, end = f"<!-- {marker} -->", f"<!-- /{marker} -->"
        before, after = guide[: guide.index(start)], guide[guide.index(end) :]
        guide = f"{before}{start}\n\n{format_section(record)}\n\n{after}"
    for path in (root / GUIDE_PATH.parent, root / IMAGE_DIRECTORY):
        path.mkdir(parents=True, exist_ok=True)
    (root / GUIDE_PATH).write_text(guide, "utf-8")
    plot_runs(record, root / IMAGE_DIRECTORY / "building_runs.png")
    plot_selected_designs(record, root / IMAGE_DIRECTORY / "building_choices.png")


if __name__ == "__main__":
    write_report(ROOT)
