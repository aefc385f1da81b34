"""Plots of a session. Each function returns a Matplotlib `Figure`."""

from steelyard.extras import require_extra

with require_extra("notebook"):
    from steelyard.plots.designs import plot_front, plot_parallel_coordinates
    from steelyard.plots.models import (
        plot_convergence,
        plot_cross_validation,
        plot_preferences,
        plot_sensitivity,
    )

__all__ = [
    "plot_convergence",
    "plot_cross_validation",
    "plot_front",
    "plot_parallel_coordinates",
    "plot_preferences",
    "plot_sensitivity",
]
