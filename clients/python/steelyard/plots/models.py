"""Plots of what a session has learned: convergence, accuracy, sensitivity and preferences."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from steelyard.errors import FailedPreconditionError
from steelyard.formatting import format_number
from steelyard.labels import format_percent
from steelyard.plots.panels import (
    MUTED_COLOR,
    PRIMARY_COLOR,
    create_panels,
    escape_text,
    format_axis_label,
)
from steelyard.session import Session
from steelyard.study_summary import get_convergence_label, load_study, sort_inputs_by_effect


def plot_convergence(session: Session) -> Figure:
    """Plot the hypervolume or, with one objective, the best value, after each successful run."""
    values = list(load_study(session).convergence)
    if not values:
        raise FailedPreconditionError(f"Session {session.id} has too few slow runs to plot.")
    figure, [panel] = create_panels(1, (6.4, 3.6))
    panel.step(range(1, len(values) + 1), values, where="post", color=PRIMARY_COLOR)
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panel.set(xlabel="successful runs", ylabel=escape_text(get_convergence_label(session)))
    return figure


def plot_cross_validation(session: Session) -> Figure:
    """Plot each output's leave-one-out predictions, with 90% intervals, against the runs."""
    study = load_study(session)
    if not study.cross_validation:
        raise FailedPreconditionError(f"Session {session.id} has too few slow runs to plot.")
    figure, panels = create_panels(len(study.cross_validation))
    for panel, (name, series) in zip(panels, sorted(study.cross_validation.items()), strict=True):
        simulated, accuracy = list(series.simulated), study.accuracy[name]
        panel.vlines(simulated, list(series.low), list(series.high), PRIMARY_COLOR, alpha=0.35)
        panel.scatter(simulated, list(series.predicted), 14, PRIMARY_COLOR)
        panel.axline((min(simulated, default=0),) * 2, slope=1, color=MUTED_COLOR, zorder=0)
        scores = f"error {format_number(accuracy.rmse)}, R² {accuracy.r_squared:.3f}"
        panel.set_title(f"{format_axis_label(session, name)}\n{scores}", fontsize="medium")
        panel.set(xlabel="simulated", ylabel="predicted from the other runs")
    return figure


def plot_sensitivity(session: Session) -> Figure:
    """Plot each input's total Sobol index, with its 90% interval, for each objective."""
    indices = session.compute_sensitivity_indices()
    names = sort_inputs_by_effect(indices)[::-1]
    figure, panels = create_panels(len(indices), (4.0, 1.4 + 0.3 * len(names)), sharey=True)
    for panel, (objective_name, effects) in zip(panels, indices.items(), strict=True):
        values, lows, highs = np.array([effects[name] for name in names]).T
        positions = np.arange(len(names))
        panel.barh(positions, values, color=PRIMARY_COLOR, height=0.6)
        panel.hlines(positions, lows, highs, "black")
        panel.set_yticks(positions, [format_axis_label(session, name) for name in names])
        panel.xaxis.set_major_formatter(PercentFormatter(xmax=1))
        panel.set(xlabel="total effect", xlim=(0, max(1, highs.max())))
        panel.set_title(format_axis_label(session, objective_name), fontsize="medium")
    return figure


def plot_preferences(session: Session, *, joint: str = "") -> Figure:
    """Plot each objective's value curve, with its 90% band, for this person or for the group."""
    explanation = session.explain(joint=joint)
    curves = {name: sorted(curve) for name, curve in explanation.curves.items() if curve}
    if not curves:
        raise FailedPreconditionError(
            f"There are no value curves to plot. {' '.join(explanation.sentences)}"
        )
    figure, panels = create_panels(len(curves), sharey=True)
    for panel, (name, curve) in zip(panels, curves.items(), strict=True):
        outcomes, estimates = zip(*curve, strict=True)
        values, lows, highs = np.array(estimates).T
        panel.fill_between(outcomes, lows, highs, color=PRIMARY_COLOR, alpha=0.15, linewidth=0)
        panel.plot(outcomes, values, color=PRIMARY_COLOR)
        panel.yaxis.set_major_formatter(PercentFormatter(xmax=1, decimals=0))
        importance = format_percent(explanation.importance[name].value)
        panel.set_title(f"importance {importance}", fontsize="medium")
        panel.set_xlabel(format_axis_label(session, name))
    panels[0].set_ylabel("value")
    return figure
