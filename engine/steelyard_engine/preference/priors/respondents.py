"""Hypotheses about a person: a parametric utility, a residual amplitude and a response model."""

from typing import NamedTuple

from torch import Tensor

from steelyard_engine.objectives import Goal
from steelyard_engine.preference.candidates import Candidates
from steelyard_engine.preference.priors.parametric import ParametricUtilities

_RESPONSE_LATENT_COUNT = 4


class Respondents(NamedTuple):
    """m hypotheses. Each tensor has shape (m,).

    Unless the answer is a lapse, the log odds of one option over another are `sharpness` times
    their utility difference, plus `side_bias` if the option comes first.
    """

    utilities: ParametricUtilities
    residual_amplitude: Tensor
    sharpness: Tensor
    lapse_rate: Tensor
    side_bias: Tensor

    def select(self, indices: Tensor) -> "Respondents":
        """Return the hypotheses at `indices`."""
        utilities, *tensors = self
        return Respondents(utilities.select(indices), *(tensor[indices] for tensor in tensors))


def count_latents(candidates: Candidates) -> int:
    """Return the number of standard normal latents that define one hypothesis."""
    return _RESPONSE_LATENT_COUNT + candidates.parametric_prior.latent_count


def build_respondents(candidates: Candidates, latents: Tensor) -> Respondents:
    """Return the hypotheses of latents (latent count, m)."""
    responses, residual = candidates.config.responses, candidates.config.residual
    z_amplitude, z_sharpness, z_lapse, z_bias = latents[:_RESPONSE_LATENT_COUNT]
    amplitude = residual.amplitude_scale * (z_amplitude + residual.amplitude_offset).clamp(min=0)
    prior, utility_latents = candidates.parametric_prior, latents[_RESPONSE_LATENT_COUNT:]
    amplitude = amplitude * prior.compute_nonlinearity(utility_latents)
    undirected_count = sum(item.goal is Goal.UNDIRECTED for item in candidates.objectives)
    if undirected_count:
        median = residual.undirected_amplitude * undirected_count / len(candidates.objectives)
        amplitude = amplitude + median * z_amplitude.exp()
    tail = responses.sharpness_tail * z_sharpness.clamp(0, 3).square()
    lapse_rate = responses.lapse_rate_median * (responses.lapse_rate_log_std * z_lapse).exp()
    return Respondents(
        prior.build_utilities(utility_latents),
        amplitude,
        responses.sharpness_median * (responses.sharpness_log_std * z_sharpness + tail).exp(),
        lapse_rate.clamp(max=responses.max_lapse_rate),
        responses.side_bias_scale * z_bias * z_bias.abs(),
    )
