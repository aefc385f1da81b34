"""Prediction error and interval coverage on held-out designs."""

import csv
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from benchmarks.surrogate.problems import OutputFunction
from steelyard_engine.acquisition.replication import select_replicate
from steelyard_engine.guidance import predict_mean_outcomes
from steelyard_engine.objectives import Goal, Objective
from steelyard_engine.problem import Problem
from steelyard_engine.space import Space, Variable
from steelyard_engine.surrogate import Runs, Surrogate, fit_surrogate
from steelyard_engine.surrogate.config import GPConfig
from steelyard_engine.surrogate.fitting import fit_gp_surrogate

TEST_DESIGN_COUNT = 256
# EnergyPlus results for examples/building, at independent uniform inputs.
BUILDING_RUNS_PATH = Path(__file__).with_name("building_runs.csv")
BUILDING_OUTPUTS = ("heating", "cooling", "discomfort", "peak_co2")
BUILDING_CHOICES = ("glazing", "weather", "occupants")


@dataclass(frozen=True)
class Dataset:
    """Training `runs` of one output, and its true `test_values` (t,) at `test_inputs`.

    `repeated_outputs` (n, 1) is what a second run of each training design would give.
    """

    problem: Problem
    runs: Runs
    repeated_outputs: Tensor
    test_inputs: Tensor
    test_values: Tensor


def sample_dataset(function: OutputFunction, run_count: int, seed: int) -> Dataset:
    space = Space((Variable(0.0, 1.0),) * function.variable_count)
    inputs = space.sample_designs(run_count, seed)
    noise = torch.randn(2, run_count, generator=torch.Generator().manual_seed(seed))
    outputs, repeated = (function.compute_values(inputs) + function.noise_std * noise)[..., None]
    test_inputs = space.sample_designs(TEST_DESIGN_COUNT, 10_000 + seed)
    problem, runs = Problem(space, [Objective(Goal.MINIMIZE)]), Runs(inputs, inputs[:, :0], outputs)
    return Dataset(problem, runs, repeated, test_inputs, function.compute_values(test_inputs))


def split_building_runs(output_name: str, run_count: int, seed: int) -> Dataset:
    """Return `run_count` random rows for training, and the other rows for the test."""
    with BUILDING_RUNS_PATH.open(newline="") as file:
        cells = {name: values for name, *values in zip(*csv.reader(file), strict=True)}
    variables, columns = [], []
    for name, values in cells.items():
        if name in BUILDING_CHOICES:
            choices = sorted(set(values))
            variables.append(Variable.from_choice_count(len(choices)))
            columns.append([float(choices.index(value)) for value in values])
        elif name not in BUILDING_OUTPUTS:
            columns.append([float(value) for value in values])
            variables.append(Variable(min(columns[-1]), max(columns[-1])))
    columns.append([float(value) for value in cells[output_name]])
    rows = torch.tensor(columns, dtype=torch.float64).T
    rows = rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(seed))]
    train, test = rows[:run_count], rows[run_count:]
    problem = Problem(Space(tuple(variables)), [Objective(Goal.MINIMIZE)])
    runs = Runs(train[:, :-1], train[:, :0], train[:, -1:])
    return Dataset(problem, runs, runs.outputs, test[:, :-1], test[:, -1])


def evaluate_surrogate(dataset: Dataset, name: str) -> dict[str, float]:
    """Fit the surrogate `name`. As in a study, the default one may repeat a run to test noise."""
    problem, runs = dataset.problem, dataset.runs
    surrogate = fit_surrogate(problem, runs, name)
    if name == "exact_gp" and len(select_replicate(surrogate, runs, runs.points)):
        runs = runs[torch.tensor([*range(len(runs)), -1])]
        outputs = torch.cat([dataset.runs.outputs, dataset.repeated_outputs[-1:]])
        surrogate = fit_surrogate(problem, replace(runs, outputs=outputs), name)
    return _measure_predictions(surrogate, dataset)


def evaluate_subset(dataset: Dataset, max_fit_run_count: int) -> dict[str, float]:
    """Fit the default surrogate's hyperparameters on at most `max_fit_run_count` runs."""
    config = GPConfig(max_fit_run_count=max_fit_run_count)
    return _measure_predictions(fit_gp_surrogate(dataset.problem, dataset.runs, config), dataset)


def _measure_predictions(surrogate: Surrogate, dataset: Dataset) -> dict[str, float]:
    """Return the RMSE, and the counts of covered and of all test values. Zeros are not counted."""
    inputs, expected = dataset.test_inputs, dataset.test_values
    estimate = predict_mean_outcomes(surrogate, inputs, inputs[:1, :0], inputs.new_ones(1), seed=0)
    value, low, high = (part[:, 0] for part in estimate)
    is_covered = (low <= expected) & (expected <= high)
    return {
        "rmse": float(f"{(value - expected).square().mean().sqrt():.4g}"),
        "covered": int(is_covered[expected != 0].sum()),
        "count": int((expected != 0).sum()),
    }
