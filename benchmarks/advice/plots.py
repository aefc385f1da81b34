"""The reliability diagram of the stopping advice, and the regret of each answer format."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from benchmarks.advice.report import REGRET_TOLERANCE, Records, bin_advice, collect_curves_by_format
from benchmarks.people import SHARPNESS_LEVELS, format_sharpness


def plot_results(records: Records, path: Path) -> None:
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.plot([0, 1], [0, 1], color="0.7", linewidth=0.8, label="perfect calibration")
    for sharpness in SHARPNESS_LEVELS:
        group = [record for record in records if float(record["sharpness"]) == sharpness]
        points = [
            (menus[:, 0].mean(), (menus[:, 2] <= REGRET_TOLERANCE).mean())
            for menus in bin_advice(group)
        ]
        left.plot(*zip(*points, strict=True), "o-", label=format_sharpness(sharpness))
    left.set(title="A menu of four", xlabel="stated confidence", ylabel="fraction within 5% regret")
    left.legend()

    curves, styles = collect_curves_by_format(records), ("-", ":", "--", "-.")
    for (answer_format, table_curves), style in zip(curves.items(), styles, strict=True):
        right.plot(np.concatenate(list(table_curves.values())).mean(0), style, label=answer_format)
    right.set(
        title="The first design", xlabel="queries", ylabel="mean normalized regret", yscale="log"
    )
    right.xaxis.set_major_locator(MaxNLocator(steps=[5], integer=True))
    right.legend()
    figure.savefig(path, dpi=110)
