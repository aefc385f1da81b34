"""Pareto dominance and indicators. Every objective is maximized: see `to_signed_outcomes`."""
