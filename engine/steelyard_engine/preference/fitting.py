"""Fitting and restoring a utility posterior, with the prior that the configuration names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from steelyard_engine.preference.answers import Answer
from steelyard_engine.preference.candidates import Candidates
from steelyard_engine.preference.comparisons import Comparisons
from steelyard_engine.preference.config import Prior
from steelyard_engine.preference.priors import paper, structured
from steelyard_engine.preference.protocol import UtilityPosterior


@dataclass(frozen=True)
class PriorDefinition:
    """Everything that depends on the choice of prior.

    `uses_random_start` is true for an uninformative prior, whose first queries are random pairs of
    space-filling designs.
    """

    fit_posterior: Callable[[Candidates, Comparisons], UtilityPosterior]
    restore_posterior: Callable[[Candidates, Comparisons, dict[str, Tensor]], UtilityPosterior]
    uses_random_start: bool


PRIOR_DEFINITIONS = {
    Prior.STRUCTURED: PriorDefinition(
        structured.fit_posterior, structured.restore_posterior, uses_random_start=False
    ),
    Prior.PAPER: PriorDefinition(
        paper.fit_posterior, paper.restore_posterior, uses_random_start=True
    ),
}


def get_prior_definition(prior: Prior) -> PriorDefinition:
    """Return the entry of `PRIOR_DEFINITIONS` for `prior`."""
    return PRIOR_DEFINITIONS[prior]


@torch.inference_mode()
def fit(candidates: Candidates, answers: Sequence[Answer]) -> UtilityPosterior:
    """Return the posterior given `answers`. There is no warm start, so it is reproducible."""
    comparisons = Comparisons.from_answers(answers, candidates.normalizer)
    return get_prior_definition(candidates.config.prior).fit_posterior(candidates, comparisons)


def restore(
    candidates: Candidates, answers: Sequence[Answer], parameters: dict[str, Tensor]
) -> UtilityPosterior:
    """Return the posterior whose `get_parameters` gave `parameters`, for the same answers."""
    comparisons = Comparisons.from_answers(answers, candidates.normalizer)
    parameters = {name: value.to(candidates.points.device) for name, value in parameters.items()}
    definition = get_prior_definition(candidates.config.prior)
    return definition.restore_posterior(candidates, comparisons, parameters)
