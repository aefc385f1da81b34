"""The one repeated run that tells noise from a rough, deterministic output."""

from dataclasses import dataclass

from torch import Tensor

from steelyard_engine.numerics.duplicates import remove_duplicate_rows
from steelyard_engine.surrogate import Runs, Surrogate


@dataclass(frozen=True)
class ReplicationConfig:
    """Noise is suspected from `min_run_count` runs on, above `min_noise_fraction` of the std.

    A space with fewer than `min_design_count` designs never repeats a run, so it can be exhausted.
    """

    min_run_count: int = 16
    min_noise_fraction: float = 0.05
    min_design_count: int = 10_000


DEFAULT_REPLICATION_CONFIG = ReplicationConfig()


def select_replicate(
    surrogate: Surrogate,
    runs: Runs,
    requested: Tensor,
    config: ReplicationConfig = DEFAULT_REPLICATION_CONFIG,
) -> Tensor:
    """Return a run (1, d + r) to repeat if noise is suspected, or else no run (0, d + r).

    Runs at distinct points cannot tell noise from variation between them. There is no replicate if
    the finished and pending runs in `requested` (k, d + r) hold one already, or under uncertain
    conditions, where a design's outcomes are predictions in either case.
    """
    problem, runs = surrogate.problem, runs[runs.succeeded]
    if (
        len(runs) < config.min_run_count
        or problem.conditions.cardinality > 1
        or problem.space.cardinality < config.min_design_count
    ):
        return requested[:0]
    noise_std = surrogate.predict_noise_variance(runs.outputs).mean(0).sqrt()
    is_suspected = noise_std > config.min_noise_fraction * runs.outputs.std(0)
    if not (is_suspected | surrogate.noisy_outputs).any():
        return requested[:0]
    if len(remove_duplicate_rows(requested)) < len(requested):
        return requested[:0]
    return runs.points[problem.is_admissible(runs.inputs)][-1:]
