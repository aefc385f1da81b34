"""Bayesian preference learning: fit a utility to answers, select queries and recommend designs.

`gather` prepares the candidates once, `fit` returns a `UtilityPosterior`, and `ask`, `widen` and
`recommend` read it. Each is a pure function of its arguments. See docs/methods/preferences.md.
"""

from steelyard_engine.preference.answers import Answer
from steelyard_engine.preference.candidates import Candidates, gather
from steelyard_engine.preference.config import ExchangeRate, PreferenceConfig, Prior
from steelyard_engine.preference.decomposition import OutcomeDecomposition
from steelyard_engine.preference.diagnostics import Diagnostics
from steelyard_engine.preference.eubo import (
    Pair,
    Query,
    approximate_eubo,
    ask,
    predict_choice_probabilities,
    widen,
)
from steelyard_engine.preference.fitting import fit, get_prior_definition, restore
from steelyard_engine.preference.menus import recommend
from steelyard_engine.preference.protocol import (
    UtilityDistribution,
    UtilityPosterior,
    UtilitySamplePaths,
    UtilitySamples,
)

__all__ = [
    "Answer",
    "Candidates",
    "Diagnostics",
    "ExchangeRate",
    "OutcomeDecomposition",
    "Pair",
    "PreferenceConfig",
    "Prior",
    "Query",
    "UtilityDistribution",
    "UtilityPosterior",
    "UtilitySamplePaths",
    "UtilitySamples",
    "approximate_eubo",
    "ask",
    "fit",
    "gather",
    "get_prior_definition",
    "predict_choice_probabilities",
    "recommend",
    "restore",
    "widen",
]
