"""Menus: sets of designs that greedily maximize qEUBO (Huber et al., eq. 4)."""

from collections.abc import Callable

import torch
from torch import Tensor

from steelyard_engine.numerics.sampling import create_generator
from steelyard_engine.preference.protocol import UtilityPosterior

MAX_MENU_SIZE = 32


def recommend(posterior: UtilityPosterior, size: int) -> list[int]:
    """Return up to `size` rows of the gathered features, the highest posterior mean first.

    Menus are nested: each is a prefix of every longer one.
    """
    candidates = posterior.candidates
    indices, shortlist = posterior.shortlist
    generator = create_generator(candidates.seed, "menu")
    sample_count = candidates.config.queries.eubo_sample_count
    menu = select_menu(shortlist.mean, lambda: shortlist.sample(sample_count, generator), size)
    return candidates.rows[indices[menu]].tolist()


def select_menu(mean: Tensor, draw_samples: Callable[[], Tensor], size: int) -> list[int]:
    """Return the greedy menu as indices into `mean` (n,).

    `draw_samples` returns joint samples (n, s). It is not called for a `size` of 1.
    """
    if not 1 <= size <= MAX_MENU_SIZE:
        raise ValueError(f"size must be from 1 to {MAX_MENU_SIZE} designs, got {size}.")
    menu = [int(mean.argmax())]
    if size > 1:
        samples = draw_samples()
        while len(menu) < min(size, len(mean)):
            menu.append(_find_best_addition(samples, mean, menu))
    return menu


def _find_best_addition(samples: Tensor, mean: Tensor, menu: list[int]) -> int:
    gains = (samples - samples[menu].amax(0)).clamp_(min=0).sum(1)
    # Once the menu holds the maximum of every sample, the posterior mean breaks the tie.
    scores = gains if gains.max() > 0 else mean.clone()
    scores[menu] = -torch.inf
    return int(scores.argmax())
