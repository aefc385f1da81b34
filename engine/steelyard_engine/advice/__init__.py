"""Recommendations, stopping advice and explanations. See docs/methods/advice.md."""

from steelyard_engine.advice.config import AdviceConfig, ExplanationConfig
from steelyard_engine.advice.explanation import (
    Estimate,
    Explanation,
    ObjectiveExplanation,
    attribute_difference,
    explain,
    explain_group,
)
from steelyard_engine.advice.recommendation import Recommendation, advise
from steelyard_engine.advice.scenarios import ScenarioOutcomes, compute_scenario_utilities
from steelyard_engine.advice.utility_samples import GroupAggregation

__all__ = [
    "AdviceConfig",
    "Estimate",
    "Explanation",
    "ExplanationConfig",
    "GroupAggregation",
    "ObjectiveExplanation",
    "Recommendation",
    "ScenarioOutcomes",
    "advise",
    "attribute_difference",
    "compute_scenario_utilities",
    "explain",
    "explain_group",
]
