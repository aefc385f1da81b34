"""Sequential Monte Carlo over hypotheses: iterated batch importance sampling (Chopin 2002).

Each answer reweights the particles once. When their effective sample size falls, they are resampled
and moved by Metropolis steps that leave the posterior invariant. That happens ever more rarely, so
the cost of a fit is linear in the answers.
"""

import math
from threading import Lock
from typing import NamedTuple

import torch
from cachetools import LRUCache
from torch import Tensor

from steelyard_engine.numerics.sampling import create_generator
from steelyard_engine.preference.candidates import Candidates
from steelyard_engine.preference.config import ParticleConfig
from steelyard_engine.preference.priors.observations import Observations
from steelyard_engine.preference.priors.respondents import (
    Respondents,
    build_respondents,
    count_latents,
)


class Checkpoint(NamedTuple):
    """Equally weighted `latents` (latent count, m) from the posterior of the first answers.

    `log_evidence` is the log marginal likelihood of those that are not ties, minus that of random
    answers. `step_size` is the adapted scale of the Metropolis proposal.
    """

    answer_count: int
    latents: Tensor
    log_evidence: float
    step_size: float


class Particles(NamedTuple):
    """The hypotheses of `checkpoint`, with the `weights` and `log_evidence` after all answers."""

    checkpoint: Checkpoint
    respondents: Respondents
    weights: Tensor
    log_evidence: float


# A checkpoint is a pure function of the prior and of the answers before it. Memoizing it, with its
# hypotheses, lets a fit resume after the previous one, and cannot change a result.
_CHECKPOINTS: LRUCache[bytes, Particles] = LRUCache(maxsize=128)
_CHECKPOINTS_LOCK = Lock()


def sample_posterior(
    candidates: Candidates, observations: Observations, checkpoint: Checkpoint | None = None
) -> Particles:
    """Return the particles after all `observations`, resuming from `checkpoint` if given."""
    config = candidates.config.particles
    digests = observations.compute_prefix_digests(candidates.prior_fingerprint)
    with _CHECKPOINTS_LOCK:
        start = next((_CHECKPOINTS[key] for key in reversed(digests) if key in _CHECKPOINTS), None)
    if start is None or (checkpoint and checkpoint.answer_count > start.checkpoint.answer_count):
        start = _build_particles(candidates, checkpoint or _sample_prior(candidates))
    while True:
        with _CHECKPOINTS_LOCK:
            _CHECKPOINTS[digests[start.checkpoint.answer_count]] = start
        particles, answer_count = _reweight(start, observations, config)
        if answer_count is None:
            return particles
        generator = create_generator(candidates.seed, "particles", answer_count)
        halvings = math.log2(len(particles.weights) * float(particles.weights.square().sum()))
        latents, step_size = move_particles(
            candidates,
            observations.select_answers(0, answer_count),
            start.checkpoint.latents[:, resample(particles.weights, generator)],
            start.checkpoint.step_size,
            min(round(config.move_count * max(halvings, 1)), config.max_move_count),
            generator,
        )
        checkpoint = Checkpoint(answer_count, latents, particles.log_evidence, step_size)
        start = _build_particles(candidates, checkpoint)


def resample(weights: Tensor, generator: torch.Generator) -> Tensor:
    """Return as many indices as `weights` by systematic resampling, in random order."""
    positions = (torch.randperm(len(weights), generator=generator) + 0.5) / len(weights)
    return torch.searchsorted(weights.cumsum(0), positions.to(weights)).clamp_(max=len(weights) - 1)


def move_particles(
    candidates: Candidates,
    observations: Observations,
    latents: Tensor,
    step_size: float,
    move_count: int,
    generator: torch.Generator,
) -> tuple[Tensor, float]:
    """Return `latents` after Metropolis steps, and the adapted `step_size`.

    The proposal is a preconditioned Crank-Nicolson step around a Gaussian fit to the particles, so
    latents that the answers do not constrain cost no acceptance.
    """
    config = candidates.config.particles
    mean, std = _fit_reference_gaussian(latents, config)

    def compute_log_target(whitened: Tensor) -> Tensor:
        """Return the log posterior density relative to the reference Gaussian."""
        proposal = torch.addcmul(mean, std, whitened)
        respondents = build_respondents(candidates, proposal)
        log_likelihood = observations.compute_log_likelihoods(respondents).sum(0)
        return log_likelihood + 0.5 * (whitened.square() - proposal.square()).sum(0)

    current = (latents - mean) / std
    log_target = compute_log_target(current)
    for _ in range(move_count):
        size_noise, noise = torch.randn(2, *current.shape, generator=generator).to(current)
        # Step sizes are log-normal. A factor for each particle suits both tight and loose
        # constraints, and one for each latent lets a few of them jump to another mode.
        particle_noise = torch.randn(len(log_target), generator=generator).to(current)
        sizes = (step_size * (0.7 * particle_noise + 1.2 * size_noise).exp_()).clamp_(max=1)
        proposal = torch.addcmul(sizes * noise, (1 - sizes.square()).sqrt_(), current)
        proposal_log_target = compute_log_target(proposal)
        uniform = torch.rand(len(log_target), generator=generator)
        is_accepted = uniform.log_() < proposal_log_target - log_target
        current = proposal.where(is_accepted, current)
        log_target = proposal_log_target.where(is_accepted, log_target)
        excess_rate = float(is_accepted.float().mean()) - config.target_acceptance_rate
        step_size = min(1.0, step_size * math.exp(2 * excess_rate))
    return torch.addcmul(mean, std, current), step_size


def _sample_prior(candidates: Candidates) -> Checkpoint:
    shape = (count_latents(candidates), candidates.config.particles.particle_count)
    generator = create_generator(candidates.seed, "particles", 0)
    return Checkpoint(0, torch.randn(shape, generator=generator, dtype=torch.float32), 0.0, 0.5)


def _build_particles(candidates: Candidates, checkpoint: Checkpoint) -> Particles:
    particle_count = checkpoint.latents.shape[1]
    weights = torch.full((particle_count,), 1 / particle_count, dtype=torch.float64)
    respondents = build_respondents(candidates, checkpoint.latents)
    return Particles(checkpoint, respondents, weights, checkpoint.log_evidence)


def _reweight(
    particles: Particles, observations: Observations, config: ParticleConfig
) -> tuple[Particles, int | None]:
    """Return `particles` after further answers, and the answer count at which they degenerate.

    The count is None if they reach the last answer with a sufficient effective sample size.
    """
    checkpoint, respondents, weights, log_evidence = particles
    max_concentration = 1 / (config.min_effective_fraction * len(weights))
    block_size = 4 + checkpoint.answer_count // 8
    for start in range(checkpoint.answer_count, observations.answer_count, block_size):
        block = observations.select_answers(start, start + block_size)
        likelihoods = block.compute_log_likelihoods(respondents).double().exp_()
        is_tie = (block.margins[block.answer_starts[:-1]] > 0).tolist()
        for index, likelihood in enumerate(likelihoods):
            weights = weights * likelihood
            predictive_ratio = float(weights.sum())
            weights /= predictive_ratio
            log_evidence += 0 if is_tie[index] else math.log(predictive_ratio)
            if float(weights @ weights) > max_concentration:
                return Particles(checkpoint, respondents, weights, log_evidence), start + index + 1
    return Particles(checkpoint, respondents, weights, log_evidence), None


def _fit_reference_gaussian(latents: Tensor, config: ParticleConfig) -> tuple[Tensor, Tensor]:
    """Return each latent's mean and std, or the prior's where they hardly differ from it."""
    std, mean = torch.std_mean(latents, 1, keepdim=True)
    shrinkage = (1 - (config.proposal_tolerance / mean).square()).clamp(min=0)
    return mean * shrinkage, torch.where(std > 1 - config.proposal_tolerance, 1.0, std + 0.02)
