"""Creating figures, in the colors of the page and the report."""

import math

import matplotlib
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from steelyard.labels import format_label
from steelyard.session import Session

PRIMARY_COLOR, MENU_COLOR, MUTED_COLOR = "#1d5c78", "#e9a23b", "#aab3ba"
MAX_PANELS_PER_ROW = 3
PANEL_INCHES = (4.0, 3.4)


def create_panels(
    panel_count: int, panel_inches: tuple[float, float] = PANEL_INCHES, sharey: bool = False
) -> tuple[Figure, list[Axes]]:
    """Return a figure with a grid of `panel_count` axes."""
    column_count = min(panel_count, MAX_PANELS_PER_ROW)
    row_count = math.ceil(panel_count / column_count)
    size = (panel_inches[0] * column_count, panel_inches[1] * row_count)
    figure, grid = pyplot.subplots(
        row_count, column_count, figsize=size, layout="constrained", sharey=sharey, squeeze=False
    )
    if "inline" in matplotlib.get_backend():
        # Jupyter shows both the open figures and the cell's value, which would repeat this one.
        pyplot.close(figure)
    panels: list[Axes] = list(grid.flat)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    for panel in panels[panel_count:]:
        panel.remove()
    return figure, panels[:panel_count]


def escape_text(text: str) -> str:
    """Return `text` such that Matplotlib does not parse its dollar signs as mathematics."""
    return text.replace("$", r"\$")


def format_axis_label(session: Session, name: str) -> str:
    """Return the label of a variable, objective or output, with its unit."""
    return escape_text(format_label(session, name))
