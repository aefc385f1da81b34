"""The number of answers that a method needs to match a baseline's regret, pooled over problems.

Regret curves are arrays (runs, answers + 1): entry [r, n] is the regret of run r after n answers.
Run r of both methods has the same person and seed, so intervals come from a paired bootstrap.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

RegretCurves = NDArray[np.float64]
AverageFunction = Callable[..., RegretCurves]

BOOTSTRAP_SAMPLE_COUNT = 2000


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% bootstrap interval."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


@dataclass(frozen=True)
class MethodComparison:
    """Two methods on one problem.

    The target regret is the baseline's final average regret, or `regret_floor` if that is higher.
    """

    our_curves: RegretCurves
    baseline_curves: RegretCurves
    regret_floor: float = 0.0
    average: AverageFunction = np.mean

    def count_answers(self, runs: NDArray[np.intp] | slice = slice(None)) -> tuple[int, int]:
        """Return the answers that our method and the baseline need to reach the target regret."""
        ours = self.average(self.our_curves[runs], axis=0)
        baseline = self.average(self.baseline_curves[runs], axis=0)
        target = max(float(baseline[-1]), self.regret_floor)
        return count_answers_to_target(ours, target), count_answers_to_target(baseline, target)


def count_answers_to_target(curve: RegretCurves, target: float) -> int:
    """Return the first positive count with regret at most `target`, or `len(curve)` if none."""
    indices = np.flatnonzero(curve[1:] <= target)
    return int(indices[0]) + 1 if len(indices) else len(curve)


def compute_geometric_mean(values: Sequence[float]) -> float:
    """Return the geometric mean of positive `values`."""
    return float(np.exp(np.mean(np.log(values))))


def compute_pooled_ratio(comparisons: Sequence[MethodComparison]) -> Estimate:
    """Return the geometric mean over problems of our answer count divided by the baseline's."""
    rng = np.random.default_rng(0)

    def pool_ratios(counts: list[tuple[int, int]]) -> float:
        return compute_geometric_mean([ours / baseline for ours, baseline in counts])

    def resample_counts(comparison: MethodComparison) -> tuple[int, int]:
        run_count = len(comparison.our_curves)
        return comparison.count_answers(rng.integers(run_count, size=run_count))

    return _bootstrap_interval(
        pool_ratios([comparison.count_answers() for comparison in comparisons]),
        lambda: pool_ratios([resample_counts(comparison) for comparison in comparisons]),
    )


def compute_paired_difference(ours: RegretCurves, baseline: RegretCurves) -> Estimate:
    """Return the mean of `ours` (runs,) minus `baseline` (runs,)."""
    rng, differences = np.random.default_rng(0), ours - baseline
    return _bootstrap_interval(
        float(differences.mean()), lambda: float(rng.choice(differences, len(differences)).mean())
    )


def _bootstrap_interval(value: float, resample_value: Callable[[], float]) -> Estimate:
    samples = [resample_value() for _ in range(BOOTSTRAP_SAMPLE_COUNT)]
    low, high = np.quantile(samples, [0.025, 0.975])
    return Estimate(value, float(low), float(high))
