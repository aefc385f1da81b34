"""Random test problems, none of which is used by a test or by another benchmark."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.random import Generator

Spec = dict[str, Any]

DRIFT_UNCERTAINTY = {"name": "drift", "uniform": {"low": -0.2, "high": 0.2}}


def make_pareto_table(
    rng: Generator, row_count: int, objective_count: int
) -> tuple[Spec, pd.DataFrame]:
    """Return a spec and a table of non-dominated rows (the worst case), with mixed scales."""
    points = rng.weibull(1.5, (row_count, objective_count))
    points /= np.linalg.norm(points, ord=rng.uniform(1.5, 3), axis=1, keepdims=True)
    points *= 10 ** rng.uniform(-1, 4, objective_count)
    table = pd.DataFrame(points, columns=[f"f{j}" for j in range(objective_count)])
    spec = {"objectives": [{"name": name, "goal": "maximize"} for name in table]}
    return spec, table.assign(name=[f"design {index}" for index in range(row_count)])


def make_scenario_table(
    rng: Generator, design_count: int, scenario_count: int
) -> tuple[Spec, pd.DataFrame]:
    """Return a spec and a table with one row per design and scenario."""
    spec, table = make_pareto_table(rng, design_count, 3)
    table = table.merge(pd.DataFrame({"year": range(scenario_count)}), how="cross")
    table[["f0", "f1", "f2"]] *= rng.lognormal(sigma=0.1, size=(len(table), 3))
    return spec | {"variables": [{"name": "name"}], "uncertainties": [{"name": "year"}]}, table


@dataclass(frozen=True)
class RastriginProblem:
    """Three shifted Rastrigin-type objectives (a quadratic plus a cosine term).

    `minimizers` has shape (3, variable_count). The uncertainty "drift" translates all of them.
    """

    minimizers: np.ndarray

    @classmethod
    def from_rng(cls, rng: Generator, variable_count: int) -> Self:
        """Return a problem whose minimizers are far apart, so that its Pareto set is large."""
        offsets = rng.permuted(np.tile([[0], [0.4], [0.8]], variable_count), axis=0)
        return cls((offsets + rng.uniform(0, 0.2, offsets.shape)).round(3))

    @property
    def variable_names(self) -> list[str]:
        return [f"x{i}" for i in range(self.minimizers.shape[1])]

    def build_spec(self, *, is_uncertain: bool = False, **simulator: object) -> Spec:
        """Return a spec with the given `simulator` fields, or with formulas if there are none."""
        objectives = [{"name": f"f{j}", "goal": "minimize"} for j in range(3)]
        if not simulator:
            drift = " - drift" if is_uncertain else ""
            for objective, minimizer in zip(objectives, self.minimizers, strict=True):
                shifted = [f"(x{i} - {center}{drift})" for i, center in enumerate(minimizer)]
                objective["formula"] = " + ".join(f"{z} ** 2 - cos(7 * {z}) / 20" for z in shifted)
        return {
            "variables": [{"name": name, "low": 0, "high": 1} for name in self.variable_names],
            "uncertainties": [DRIFT_UNCERTAINTY] if is_uncertain else [],
            "objectives": objectives,
            "simulator": simulator or None,
        }

    def __call__(self, inputs: dict[str, Any]) -> dict[str, Any]:
        points = np.array([inputs[name] - inputs.get("drift", 0) for name in self.variable_names]).T
        shifted = points[..., None, :] - self.minimizers
        values = (shifted**2 - np.cos(7 * shifted) / 20).sum(-1)
        return {f"f{j}": values[..., j] for j in range(3)}

    def sample_runs(self, rng: Generator, run_count: int) -> pd.DataFrame:
        """Return a table of uniformly random inputs with their outputs."""
        inputs = {name: rng.random(run_count) for name in self.variable_names}
        inputs["drift"] = rng.uniform(**DRIFT_UNCERTAINTY["uniform"], size=run_count)
        return pd.DataFrame(inputs | self(inputs))
