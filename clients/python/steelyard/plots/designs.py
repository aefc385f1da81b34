"""Plots of the designs: the Pareto front, and parallel coordinates."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray

from steelyard.errors import FailedPreconditionError, InvalidArgumentError
from steelyard.labels import format_column
from steelyard.names import format_unknown_name_error
from steelyard.plots.panels import (
    MENU_COLOR,
    MUTED_COLOR,
    PANEL_INCHES,
    PRIMARY_COLOR,
    create_panels,
    escape_text,
    format_axis_label,
)
from steelyard.session import Session
from steelyard.types import Values

# Each group of `list_designs` is shuffled, so its first designs are a random sample.
MAX_DESIGNS_PER_SERIES = 2_000
MAX_DEFAULT_FRONT_OBJECTIVES = 4
MAX_CATEGORY_TICKS = 12


class _Series(NamedTuple):
    label: str
    color: str
    size: float
    rows: list[Values]


def plot_front(session: Session, names: Sequence[str] = (), *, menu_size: int = 4) -> Figure:
    """Plot the feasible designs for each pair of `names`, with the menu's designs numbered.

    `names` are objectives or inputs. The default is the first four objectives; a single objective
    is plotted against each input.
    """
    all_series, predicted_names = _load_series(session, menu_size)
    objective_names = session.decoder.objective_names
    pairs = list(combinations(names or objective_names[:MAX_DEFAULT_FRONT_OBJECTIVES], 2))
    if len(names) == 1:
        raise InvalidArgumentError(f"names must have at least 2 items, got {list(names)}.")
    if not pairs:
        input_names = _list_default_names(session, all_series)[:-1]
        pairs = [(name, objective_names[0]) for name in input_names]
    _require_known_names(names, all_series)
    figure, panels = create_panels(len(pairs), (6.4, 4.4) if len(pairs) == 1 else PANEL_INCHES)
    for panel, (x_name, y_name) in zip(panels, pairs, strict=True):
        for series in all_series:
            points = [
                (row[x_name], row[y_name]) for row in series.rows if {x_name, y_name} <= row.keys()
            ]
            if points:
                x, y = (
                    [_escape_value(value) for value in axis] for axis in zip(*points, strict=True)
                )
                panel.scatter(x, y, series.size, series.color, label=series.label)
        _number_menu_designs(panel, all_series[-1].rows, x_name, y_name)
        panel.set_xlabel(_format_label(session, x_name, predicted_names))
        panel.set_ylabel(_format_label(session, y_name, predicted_names))
    panels[0].legend(fontsize="small", markerscale=0.7)
    return figure


def plot_parallel_coordinates(
    session: Session, names: Sequence[str] = (), *, menu_size: int = 4
) -> Figure:
    """Plot a line for each feasible design, over an axis for each of `names`.

    The default is the variables and the objectives. A line has a gap at an inactive variable.
    """
    all_series, predicted_names = _load_series(session, menu_size)
    _require_known_names(names, all_series)
    names = names or _list_default_names(session, all_series)
    rows = [row for series in all_series for row in series.rows]
    figure, [panel] = create_panels(1, (max(6.4, 1.3 * len(names)), 4.4))
    heights = np.column_stack(
        [_draw_axis(panel, index, name, rows) for index, name in enumerate(names)]
    )
    lines = np.stack(np.broadcast_arrays(np.arange(len(names)), heights), axis=-1)
    boundaries = np.cumsum([len(series.rows) for series in all_series])[:-1]
    for series, segments in zip(all_series, np.split(lines, boundaries), strict=True):
        is_menu = series is all_series[-1]
        style: dict[str, Any] = (
            {"linewidths": 2.5} if is_menu else {"linewidths": 0.7, "alpha": 0.4}
        )
        if series.rows:
            panel.add_collection(
                LineCollection(list(segments), colors=series.color, label=series.label, **style)
            )
    labels = [_format_label(session, name, predicted_names) for name in names]
    panel.set_xticks(range(len(names)), labels, rotation=20, ha="right")
    panel.set(xlim=(-0.3, len(names) - 0.7), ylim=(-0.08, 1.08), yticks=[])
    panel.spines[:].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(all_series), frameon=False)
    return figure


def _load_series(session: Session, menu_size: int) -> tuple[list[_Series], list[str]]:
    """Return the dominated, the non-dominated and the menu's designs, and what is predicted."""
    designs = session.list_designs()
    if not designs.feasible_count:
        raise FailedPreconditionError(f"Session {session.id} has no feasible design to plot yet.")
    groups = {
        ("dominated", MUTED_COLOR, 8): designs[designs.nondominated_count : designs.feasible_count],
        ("non-dominated", PRIMARY_COLOR, 14): designs[: designs.nondominated_count],
        ("menu", MENU_COLOR, 130): list(session.get_menu(menu_size)) if menu_size else [],
    }
    all_series = [
        _Series(*style, [x.details | x.inputs | x.outcomes for x in group[:MAX_DESIGNS_PER_SERIES]])
        for style, group in groups.items()
    ]
    return all_series, designs[0].predicted_objectives


def _list_default_names(session: Session, all_series: Sequence[_Series]) -> list[str]:
    """Return the inputs, and then the objectives. A table's names and ids are not inputs."""
    objective_names = session.decoder.objective_names
    input_names = [variable.name for variable in session.message.spec.variables]
    if not input_names:
        rows = [row for series in all_series[:-1] for row in series.rows]
        for name in rows[0]:
            texts = {row[name] for row in rows if isinstance(row.get(name), str)}
            if len(texts) <= min(MAX_CATEGORY_TICKS, len(rows) - 1):
                input_names.append(name)
    return [*(name for name in input_names if name not in objective_names), *objective_names]


def _require_known_names(names: Sequence[str], all_series: Sequence[_Series]) -> None:
    known_names = dict.fromkeys(x for series in all_series for row in series.rows for x in row)
    for name in names:
        if name not in known_names:
            raise InvalidArgumentError(format_unknown_name_error(name, list(known_names)))


def _number_menu_designs(panel: Axes, rows: Sequence[Values], x_name: str, y_name: str) -> None:
    for rank, row in enumerate(rows, 1):
        if x_name in row and y_name in row:
            point = _escape_value(row[x_name]), _escape_value(row[y_name])
            panel.annotate(str(rank), point, ha="center", va="center_baseline", fontsize="small")


def _draw_axis(panel: Axes, x: int, name: str, rows: Sequence[Values]) -> NDArray[np.float64]:
    """Draw one vertical axis, and return each row's height on it, from 0 to 1 or NaN."""
    values = [row.get(name, np.nan) for row in rows]
    categories = sorted({value for value in values if isinstance(value, str | bool)}, key=str)
    if categories:
        index_by_category = {category: index for index, category in enumerate(categories)}
        values = [index_by_category.get(value, np.nan) for value in values]
    numbers = np.array(values, dtype=float)
    finite_numbers = numbers[np.isfinite(numbers)].tolist() or [0.0]
    low, high = min(finite_numbers), max(finite_numbers)
    texts = [escape_text(str(item)) for item in categories] or format_column(
        name, sorted({low, high})
    )
    panel.plot([x, x], [0, 1], color="black", linewidth=0.8)
    tick_heights = np.linspace(0, 1, len(texts)) if len(texts) > 1 else np.array([0.5])
    background = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1}
    for height, text in list(zip(tick_heights, texts, strict=True))[
        :: 1 + len(texts) // MAX_CATEGORY_TICKS
    ]:
        offset = (height - 0.5) * 0.08
        panel.text(
            x, height + offset, text, ha="center", va="center", size="small", bbox=background
        )
    return np.asarray((numbers - low) / (high - low) if high > low else numbers - low + 0.5)


def _format_label(session: Session, name: str, predicted_names: Sequence[str]) -> str:
    return format_axis_label(session, name) + (", predicted" if name in predicted_names else "")


def _escape_value(value: Any) -> Any:
    return escape_text(value) if isinstance(value, str) else value
