"""The structured prior: a GP around an unknown parametric utility, with an unknown response model.

By the chain rule, the posterior is that of the parameters times that of the GP given them.
Particles represent the first factor, and a variational GP for each particle the second. The result
is a mixture of variational GPs, whose utilities have a std of about 1 over the Pareto front.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from steelyard_engine.numerics.sampling import create_generator
from steelyard_engine.preference.base_posterior import BasePosterior
from steelyard_engine.preference.candidates import Candidates
from steelyard_engine.preference.comparisons import Comparisons
from steelyard_engine.preference.diagnostics import Diagnostics, compute_signal_probability
from steelyard_engine.preference.likelihood import create_likelihood
from steelyard_engine.preference.mixture import Mixture, MixtureDistribution
from steelyard_engine.preference.normalization import FeatureNormalizer
from steelyard_engine.preference.priors.observations import Observations
from steelyard_engine.preference.priors.particles import (
    Checkpoint,
    Particles,
    move_particles,
    resample,
    sample_posterior,
)
from steelyard_engine.preference.priors.residual import maximize_elbo
from steelyard_engine.preference.priors.respondents import Respondents, build_respondents
from steelyard_engine.preference.protocol import NormalSampler, UtilitySamples

_COMPARISON_COUNT_KEY = "comparison_count"


@dataclass(frozen=True)
class StructuredPosterior(BasePosterior[MixtureDistribution]):
    """The `mixture` of the `particles` at `particle_indices`."""

    observations: Observations
    particles: Particles
    particle_indices: Tensor
    mixture: Mixture
    signal_probability: float

    @cached_property
    def diagnostics(self) -> Diagnostics:
        samples = self.mixture.evaluate(self.comparisons.points).samples
        differences = self.comparisons.compute_differences(samples).cpu()
        # A tie is an error only if the options are far apart, also in units of the noise.
        config = self.candidates.config.diagnostics
        tie_limits = (config.min_tie_error_logit / self.mixture.sharpness).clamp(min=1)
        limits = torch.outer(self.observations.margins.sign(), tie_limits)
        error_probabilities = (differences < -limits).float().mean(1)
        return Diagnostics.from_error_probabilities(
            self.comparisons,
            error_probabilities,
            self.signal_probability,
            config,
        )

    def predict_joint(self, points: Tensor) -> MixtureDistribution:
        return self._build_distribution(points, self.mixture.evaluate(points))

    def predict_moments(self, points: Tensor) -> tuple[Tensor, Tensor]:
        mean, samples = self.mixture.evaluate(points, torch.float64)
        deviations = samples - mean[..., None]
        return mean, deviations @ deviations.mT / len(self.mixture)

    def draw_sample_paths(
        self,
        anchor_features: Tensor,
        path_count: int,
        sampler: NormalSampler,
        relative_jitter: float = 0.0,
    ) -> "MixtureSamplePaths":
        mixture = self.mixture.select(path_count)
        return MixtureSamplePaths(mixture, self.candidates.normalizer, anchor_features)

    def get_parameters(self) -> dict[str, Tensor]:
        values = self.particles.checkpoint._asdict() | {
            _COMPARISON_COUNT_KEY: len(self.comparisons)
        }
        return {
            name: value.clone()
            if isinstance(value, Tensor)
            else torch.tensor(value, dtype=torch.float64)
            for name, value in values.items()
        }

    def _predict_core(self) -> MixtureDistribution:
        points = self.candidates.points[self.candidates.core_indices]
        values, basis_values = self.candidates.evaluate_core(self.particles.respondents.utilities)
        values = values.index_select(1, self.particle_indices.to(values.device))
        return self._build_distribution(points, self.mixture.add_residuals(values, basis_values))

    def _build_distribution(self, points: Tensor, utilities: UtilitySamples) -> MixtureDistribution:
        return MixtureDistribution(
            points,
            *utilities,
            self.mixture,
            lambda: self._large_mixture,
            self.signal_probability,
            self.candidates.config.queries,
        )

    @cached_property
    def _large_mixture(self) -> Mixture:
        """Replicas of the particles, moved until they are nearly independent of `mixture`."""
        candidates, config = self.candidates, self.candidates.config.particles
        if len(self.comparisons) > config.max_replicated_comparison_count:
            return self.mixture
        generator = create_generator(candidates.seed, "replicas")
        latents, _ = move_particles(
            candidates,
            self.observations,
            self.particles.checkpoint.latents[
                :, self.particle_indices.repeat(config.replica_count)
            ],
            self.particles.checkpoint.step_size,
            config.move_count,
            generator,
        )
        respondents = build_respondents(candidates, latents)
        return _fit_mixture(candidates, self.comparisons, self.observations, respondents, generator)


@dataclass(frozen=True)
class MixtureSamplePaths:
    """One exact sample path of each component of `mixture`. See `UtilitySamplePaths`."""

    mixture: Mixture
    normalizer: FeatureNormalizer
    anchor_features: Tensor

    @cached_property
    def anchor_samples(self) -> Tensor:
        return self.evaluate(self.anchor_features).samples

    def evaluate(self, features: Tensor) -> UtilitySamples:
        mean, samples = self.mixture.evaluate(self.normalizer.normalize(features))
        return UtilitySamples(mean, samples.to(mean))


def fit_posterior(
    candidates: Candidates, comparisons: Comparisons, checkpoint: Checkpoint | None = None
) -> StructuredPosterior:
    """Return the posterior. A `checkpoint` of the same answers saves time, and changes nothing."""
    observations = Observations.from_comparisons(candidates, comparisons)
    particles = sample_posterior(candidates, observations, checkpoint)
    generator = create_generator(candidates.seed, "mixture", observations.answer_count)
    indices = resample(particles.weights, generator)
    respondents = particles.respondents.select(indices)
    return StructuredPosterior(
        candidates,
        comparisons,
        observations,
        particles,
        indices,
        _fit_mixture(candidates, comparisons, observations, respondents, generator),
        compute_signal_probability(
            comparisons, particles.log_evidence, candidates.config.diagnostics
        ),
    )


def restore_posterior(
    candidates: Candidates, comparisons: Comparisons, parameters: dict[str, Tensor]
) -> StructuredPosterior:
    """Return the posterior whose `get_parameters` gave `parameters`.

    Parameters with other names come from another version of the model, which is then refitted.
    """
    if parameters.keys() != {*Checkpoint._fields, _COMPARISON_COUNT_KEY}:
        return fit_posterior(candidates, comparisons)
    comparisons.check_fitted_count(int(parameters[_COMPARISON_COUNT_KEY]))
    checkpoint = Checkpoint(
        int(parameters["answer_count"]),
        parameters["latents"].cpu(),
        float(parameters["log_evidence"]),
        float(parameters["step_size"]),
    )
    return fit_posterior(candidates, comparisons, checkpoint)


def _fit_mixture(
    candidates: Candidates,
    comparisons: Comparisons,
    observations: Observations,
    respondents: Respondents,
    generator: torch.Generator,
) -> Mixture:
    """Return a variational GP for each of `respondents`, given a sample of which answers lapsed."""
    logits, lapse_rate = observations.compute_logits(respondents), respondents.lapse_rate
    odds = observations.compute_likelihood_ratios(respondents, logits) * (1 / lapse_rate - 1)
    is_informative = torch.rand(odds.shape, generator=generator) < odds / (1 + odds)
    amplitudes = respondents.residual_amplitude[:, None]
    weights = maximize_elbo(
        observations.basis_differences,
        logits.T.contiguous(),
        amplitudes * respondents.sharpness[:, None],
        is_informative[observations.answer_indices].T.contiguous().to(logits),
        create_likelihood(comparisons, candidates.config.responses.tie_margin),
        candidates.config.residual.step_count,
    )
    return Mixture(
        respondents.utilities,
        candidates.residual_basis,
        amplitudes * (weights.mean @ weights.axes.T),
        amplitudes * weights.sample(generator),
        respondents.sharpness,
        lapse_rate,
    )
