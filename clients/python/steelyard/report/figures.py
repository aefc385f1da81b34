"""The report's figures, as inline SVG, because the report runs no scripts."""

import math
import re
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from steelyard.formatting import format_values
from steelyard.markup import Content, create_tag
from steelyard.types import Estimate
from steelyard.v1.session_pb2 import CrossValidation

Point = tuple[float, float]

MARGIN_LEFT, MARGIN_RIGHT, MARGIN_TOP, MARGIN_BOTTOM = 76, 24, 12, 44
PIXELS_PER_TICK = 70
CHARACTER_PIXELS = 7
MAX_TICK_LENGTH = 7
AXIS_PADDING = 0.04


class _Axes:
    """Cartesian axes around the bounding box of `points`. Sizes are in pixels."""

    def __init__(self, points: Sequence[Point], width: int, height: int) -> None:
        self.width, self.height = width, height
        self.x_limits, self.y_limits = map(_compute_limits, zip(*points, strict=True))
        self.left, self.right = MARGIN_LEFT, width - MARGIN_RIGHT
        self.top, self.bottom = MARGIN_TOP, height - MARGIN_BOTTOM

    def convert_to_pixels(self, point: Point) -> Point:
        x, y = (
            (value - low) / (high - low)
            for value, (low, high) in zip(point, (self.x_limits, self.y_limits), strict=True)
        )
        return (
            round(self.left + x * (self.right - self.left), 1),
            round(self.bottom - y * (self.bottom - self.top), 1),
        )

    def create_line(self, selector: str, points: Sequence[Point]) -> Element:
        """Return a polyline or a polygon."""
        text = " ".join(f"{x},{y}" for x, y in map(self.convert_to_pixels, points))
        return create_tag(selector, points=text)

    def create_dots(self, css_class: str, radius: float, points: Sequence[Point]) -> list[Element]:
        pixels = map(self.convert_to_pixels, points)
        return [create_tag(f"circle.{css_class}", cx=x, cy=y, r=radius) for x, y in pixels]

    def render_figure(
        self,
        caption: str,
        labels: tuple[str, str],
        marks: Content,
        is_y_percent: bool = False,
    ) -> Element:
        """`labels` are those of the x and the y axis."""
        x_center, y_center = (self.left + self.right) / 2, (self.top + self.bottom) / 2
        svg = create_tag(
            "svg",
            self._render_ticks(is_y_percent),
            create_tag("path.axes", d=f"M{self.left} {self.top}V{self.bottom}H{self.right}"),
            create_tag("text.centered", labels[0], x=x_center, y=self.bottom + 38),
            create_tag(
                "text.centered", labels[1], transform=f"translate(12 {y_center}) rotate(-90)"
            ),
            marks,
            viewBox=f"0 0 {self.width} {self.height}",
            role="img",
            aria_label=caption,
        )
        return create_tag("figure", svg, create_tag("figcaption", caption))

    def _render_ticks(self, is_y_percent: bool) -> Iterator[Element]:
        x_ticks = compute_ticks(*self.x_limits, (self.right - self.left) // PIXELS_PER_TICK)
        x_texts = format_ticks(x_ticks)
        is_crowded = (
            sum(len(text) + 2 for text in x_texts) * CHARACTER_PIXELS > self.right - self.left
        )
        for value, text in list(zip(x_ticks, x_texts, strict=True))[:: 2 if is_crowded else 1]:
            x, _ = self.convert_to_pixels((value, 0))
            yield create_tag("path.grid", d=f"M{x} {self.top}V{self.bottom}")
            yield create_tag("text.centered", text, x=x, y=self.bottom + 18)
        y_ticks = compute_ticks(*self.y_limits, (self.bottom - self.top) // PIXELS_PER_TICK + 2)
        y_texts = [f"{y:.0%}" for y in y_ticks] if is_y_percent else format_ticks(y_ticks)
        for value, text in zip(y_ticks, y_texts, strict=True):
            _, y = self.convert_to_pixels((0, value))
            yield create_tag("path.grid", d=f"M{self.left} {y}H{self.right}")
            yield create_tag("text", text, x=self.left - 8, y=y + 4, text_anchor="end")


def compute_ticks(low: float, high: float, interval_count: int) -> list[float]:
    """Return round numbers that divide [low, high] into about `interval_count` intervals."""
    raw_step = (high - low) / max(interval_count, 3)
    power = 10.0 ** math.floor(math.log10(raw_step))
    steps = [factor * power for factor in (1, 2, 5, 10)]
    step = min(steps, key=lambda candidate: abs(math.log(candidate / raw_step)))
    return [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]


def format_ticks(ticks: Sequence[float]) -> list[str]:
    """Return the labels of the ticks, in scientific notation where that is needed and shorter."""
    texts = format_values(ticks)
    scientific_texts = [
        re.sub(r"\.?0*e\+?(-?)0*(?=\d)", r"e\1", f"{x:.9e}") if x else "0" for x in ticks
    ]
    if max(map(len, texts)) > max(MAX_TICK_LENGTH, *map(len, scientific_texts)):
        return scientific_texts
    return texts


def plot_value_curve(label: str, curve: Sequence[tuple[float, Estimate]], y_max: float) -> Element:
    """Return one objective's value function with its credible band, on a y axis up to `y_max`."""
    outcomes, estimates = zip(*sorted(curve), strict=True)
    center, lower, upper = (
        list(zip(outcomes, values, strict=True)) for values in zip(*estimates, strict=True)
    )
    axes = _Axes([*center, *lower, (outcomes[0], 0), (outcomes[0], y_max)], width=300, height=190)
    marks = [
        axes.create_line("polygon.band", [*lower, *reversed(upper)]),
        axes.create_line("polyline.curve", center),
    ]
    return axes.render_figure(f"The value of {label}", (label, "value"), marks, is_y_percent=True)


def plot_designs(
    caption: str,
    labels: tuple[str, str],
    nondominated: Sequence[Point],
    dominated: Sequence[Point],
    menu: Sequence[Point],
) -> Element:
    """Return a scatter plot of two objectives, with the menu's designs numbered by rank."""
    axes = _Axes([*nondominated, *dominated, *menu], width=760, height=360)
    marks = axes.create_dots("dominated", 2, dominated)
    marks += axes.create_dots("nondominated", 3.5, nondominated)
    # Reversed, so that the first design is drawn on top.
    for rank, (x, y) in reversed(list(enumerate(map(axes.convert_to_pixels, menu), 1))):
        marks.append(create_tag("circle.menu-design", cx=x, cy=y, r=10))
        marks.append(create_tag("text.rank centered", str(rank), x=x, y=y + 4))
    return axes.render_figure(caption, labels, marks)


def plot_cross_validation(caption: str, series: CrossValidation) -> Element:
    """Return leave-one-out predictions, with their intervals, against the simulated values."""
    values = [*series.simulated, *series.predicted]
    low, high = min(values), max(values)
    axes = _Axes([(low, low), (high, high)], width=360, height=300)
    y_min, y_max = axes.y_limits
    marks = [axes.create_line("polyline.axes", [(low, low), (high, high)])]
    for x, lower, upper in zip(series.simulated, series.low, series.high, strict=True):
        ends = [(x, max(lower, y_min)), (x, min(upper, y_max))]
        marks.append(axes.create_line("polyline.interval", ends))
    points = list(zip(series.simulated, series.predicted, strict=True))
    marks += axes.create_dots("nondominated", 3, points)
    return axes.render_figure(caption, ("simulated", "predicted"), marks)


def plot_convergence(caption: str, y_label: str, values: Sequence[float]) -> Element:
    """Return a step plot of the finite `values` against their run numbers, which start at 1."""
    points = [(number, y) for number, y in enumerate(values, 1) if math.isfinite(y)]
    # An axis that spans at least 10 runs has integer ticks.
    axes = _Axes([*points, (0, points[0][1]), (10, points[0][1])], width=760, height=240)
    corners = [(x + offset, y) for x, y in points for offset in (0, 1)]
    line = axes.create_line("polyline.curve", corners[:-1])
    return axes.render_figure(caption, ("successful runs", y_label), line)


def _compute_limits(values: Sequence[float]) -> tuple[float, float]:
    low, high = min(values), max(values)
    is_constant = math.isclose(low, high, rel_tol=1e-12)
    padding = AXIS_PADDING * ((abs(high) or 1) if is_constant else high - low)
    return low - padding, high + padding
