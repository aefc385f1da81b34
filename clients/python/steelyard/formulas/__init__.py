"""The formula language of a spec: each formula is parsed once, then evaluated on whole arrays."""

from steelyard.formulas.formula import Constraint, Formula

__all__ = ["Constraint", "Formula"]
