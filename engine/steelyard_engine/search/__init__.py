"""Evolutionary search of a design space that is cheap to evaluate. See docs/methods/search.md.

Each search is a deterministic generator that yields batches of inputs and receives their results.
The caller therefore decides where designs are evaluated, and can replay a search from its results.
"""

from steelyard_engine.designs import Designs, Results
from steelyard_engine.optimization.driver import Completed, advance_generator, drive, drive_nested
from steelyard_engine.problem import Problem
from steelyard_engine.search.config import SearchConfig
from steelyard_engine.search.estimator import DesignEstimator
from steelyard_engine.search.incremental_search import improve
from steelyard_engine.search.initial_search import explore
from steelyard_engine.search.posterior import believe, gather_candidates
from steelyard_engine.search.reliable_search import explore_reliably, improve_reliably

__all__ = [
    "Completed",
    "DesignEstimator",
    "Designs",
    "Problem",
    "Results",
    "SearchConfig",
    "advance_generator",
    "believe",
    "drive",
    "drive_nested",
    "explore",
    "explore_reliably",
    "gather_candidates",
    "improve",
    "improve_reliably",
]
