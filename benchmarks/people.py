"""Simulated people: true utilities of several families, and answers with realistic noise.

A utility takes outcomes (n, k), scaled so that 0 is the worst and 1 the best, and returns (n,). The
engine's prior has no products or interactions, which the Cobb-Douglas and Choquet families need. It
has functions that resemble the other four.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.optimize import brentq
from torch import Tensor

UtilityFunction = Callable[[Tensor], Tensor]

# The std of a person's utility over the candidates, divided by their logistic noise. In surveys of
# pairwise choices, its median is 5 to 8, and 2% to 5% of the answers are lapses.
SHARPNESS_LEVELS = (3.0, 5.0, 10.0, math.inf)
TYPICAL_SHARPNESS = 5.0
LAPSE_RATE = 0.02


def _sample_weights(count: int, rng: Generator) -> Tensor:
    return torch.from_numpy(rng.dirichlet(np.full(count, 2.0)))


def sample_linear_utility(objective_count: int, rng: Generator) -> UtilityFunction:
    """Return a weighted sum."""
    weights = _sample_weights(objective_count, rng)
    return lambda y: y @ weights


def sample_chebyshev_utility(objective_count: int, rng: Generator) -> UtilityFunction:
    """Return minus an augmented Chebyshev distance to the ideal point."""
    weights = _sample_weights(objective_count, rng)
    return lambda y: (weights * (y - 1)).amin(-1) + 0.05 * y @ weights


def sample_cobb_douglas_utility(objective_count: int, rng: Generator) -> UtilityFunction:
    """Return a product of powers of the outcomes."""
    exponents = 2 * _sample_weights(objective_count, rng)
    return lambda y: ((y + 0.05).clamp(min=1e-6).log() @ exponents).exp()


def sample_sigmoid_utility(objective_count: int, rng: Generator) -> UtilityFunction:
    """Return a weighted sum of sigmoids, each steepest at a reference level."""
    weights = _sample_weights(objective_count, rng)
    levels = torch.from_numpy(rng.uniform(0.3, 0.8, objective_count))
    steepness = torch.from_numpy(rng.uniform(6, 14, objective_count))
    return lambda y: (steepness * (y - levels)).sigmoid() @ weights


def sample_threshold_utility(objective_count: int, rng: Generator) -> UtilityFunction:
    """Return a weighted sum, minus a fixed penalty for each of up to three missed thresholds."""
    weights = _sample_weights(objective_count, rng)
    threshold_count = min(3, (objective_count + 1) // 2)
    columns = torch.from_numpy(rng.permutation(objective_count)[:threshold_count])
    thresholds = torch.from_numpy(rng.uniform(0.35, 0.75, threshold_count))
    return lambda y: y @ weights - 0.25 * (y[..., columns] < thresholds).to(y).sum(-1)


def sample_choquet_utility(objective_count: int, rng: Generator) -> UtilityFunction:
    """Return a 2-additive Choquet integral, whose pairs are complements or substitutes."""
    weights = _sample_weights(objective_count, rng)
    pair_weights = _sample_weights(objective_count, rng)
    columns = torch.from_numpy(rng.permutation(objective_count))
    is_complement = torch.from_numpy(rng.random(objective_count) < 0.7)

    def compute_utility(y: Tensor) -> Tensor:
        first, second = y[..., columns], y[..., columns.roll(1)]
        interactions = torch.where(is_complement, first.minimum(second), first.maximum(second))
        return 0.3 * y @ weights + 0.7 * interactions @ pair_weights

    return compute_utility


UTILITY_FAMILIES: dict[str, Callable[[int, Generator], UtilityFunction]] = {
    "linear": sample_linear_utility,
    "Chebyshev": sample_chebyshev_utility,
    "Cobb-Douglas": sample_cobb_douglas_utility,
    "sigmoid": sample_sigmoid_utility,
    "threshold": sample_threshold_utility,
    "Choquet": sample_choquet_utility,
}


def get_utility_family(person_index: int) -> str:
    """Return the name of a person's family. Families are assigned in round-robin order."""
    return list(UTILITY_FAMILIES)[person_index % len(UTILITY_FAMILIES)]


def sample_utility_function(person_index: int, objective_count: int) -> UtilityFunction:
    """Return a person's true utility function, seeded by both arguments."""
    rng = np.random.default_rng([person_index, objective_count])
    return UTILITY_FAMILIES[get_utility_family(person_index)](objective_count, rng)


def calibrate_noise_scale(utilities: Tensor, error_rate: float) -> float:
    """Return the logistic scale that gives `error_rate` on pairs from the top 1% of designs.

    `utilities` are those of random designs. At least the best ten are used (Huber et al., 5.4.3).
    """
    if not error_rate:
        return 0.0
    top_utilities = utilities.topk(min(len(utilities), max(10, len(utilities) // 100))).values
    differences = torch.pdist(top_utilities[:, None])
    differences = differences[differences > 0]

    def compute_residual(log_scale: float) -> float:
        return float((-differences / math.exp(log_scale)).sigmoid().mean()) - error_rate

    bracket = math.log(differences.min()) - 10, math.log(differences.max()) + 10
    return math.exp(brentq(compute_residual, *bracket))


@dataclass(frozen=True)
class SimulatedRespondent:
    """Answers by the Bradley-Terry model, and at random with probability `lapse_rate`.

    One seed gives all methods common random numbers.
    """

    noise_scale: float
    seed: int
    lapse_rate: float = 0.0

    @classmethod
    def from_sharpness(cls, utilities: Tensor, sharpness: float, seed: int) -> Self:
        """Return a person whose noise is the std of the candidates' `utilities` over `sharpness`.

        An infinite `sharpness` gives a person without noise or lapses.
        """
        lapse_rate = 0.0 if math.isinf(sharpness) else LAPSE_RATE
        return cls(float(utilities.std()) / sharpness, seed, lapse_rate)

    def perceive_utilities(
        self, utilities: Sequence[float], query_index: int
    ) -> NDArray[np.float64]:
        """Return `utilities` plus Gumbel noise, whose maximum follows a softmax."""
        rng = np.random.default_rng([self.seed, query_index])
        noise = rng.gumbel(size=len(utilities))
        if rng.random() < self.lapse_rate:
            return noise
        return np.asarray(utilities) + self.noise_scale * noise

    def choose_option(self, first_utility: float, second_utility: float, query_index: int) -> int:
        """Return the index, 0 or 1, of the chosen option."""
        return int(self.perceive_utilities([first_utility, second_utility], query_index).argmax())


def format_sharpness(sharpness: float) -> str:
    """Return `sharpness` as a label."""
    return "no noise" if math.isinf(sharpness) else f"sharpness {sharpness:g}"
