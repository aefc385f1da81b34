"""Seeding of PyTorch's global generator, from which parts of BoTorch sample."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

from botorch.utils.sampling import manual_seed

_GLOBAL_GENERATOR_LOCK = RLock()


@contextmanager
def seed_global_generator(seed: int) -> Iterator[None]:
    """Seed the generator and restore it on exit. Other threads that use this context wait."""
    with _GLOBAL_GENERATOR_LOCK, manual_seed(seed % 2**63):
        yield
