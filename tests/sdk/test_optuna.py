"""The sampler and the import of studies, against real Optuna."""

import itertools
import random

import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from steelyard.errors import FailedPreconditionError
from steelyard.integrations.optuna import SteelyardSampler, import_optuna_study
from steelyard.integrations.optuna.conditions import infer_condition
from steelyard.integrations.optuna.parameters import Parameter

optuna.logging.set_verbosity(optuna.logging.ERROR)


def evaluate_conditional_model(trial):
    """Trial 3 fails, and trials 4 and 5 are pruned. The optimum has state "tree" and depth 3."""
    kind = trial.suggest_categorical("state", ["tree", None])
    rate = trial.suggest_float("learning rate", 1e-3, 1, log=True)
    loss = rate + (abs(trial.suggest_int("depth", 1, 9, step=2) - 3) if kind == "tree" else 2)
    if trial.number == 3:
        raise MemoryError
    if trial.number == 4:
        trial.report(-100, step=1)
    if trial.number in (4, 5):
        raise optuna.TrialPruned
    trial.set_constraint("latency", 0.01 - rate)
    return loss


def test_import_keeps_conditions_constraints_and_states(client):
    study = optuna.create_study(study_name="tuning", sampler=optuna.samplers.RandomSampler(seed=1))
    study.optimize(evaluate_conditional_model, n_trials=16, catch=MemoryError)
    study.ask()
    session = import_optuna_study(client, study, budget=2)

    variables = {variable.pop("name"): variable for variable in session.spec["variables"]}
    assert variables["learning rate"] == {"low": 1e-3, "high": 1, "log": True}
    assert variables["depth"]["active_if"] == "`state` == \"'tree'\""
    runs = {run.outputs["trial"]: run for run in session.evaluations()}
    assert sorted(runs) == list(range(16))
    assert runs[3].state == "failed"
    assert [number for number, run in runs.items() if run.excluded] == [4, 5]
    for trial in study.get_trials(states=[TrialState.COMPLETE]):
        assert runs[trial.number].inputs.keys() == trial.params.keys()
        assert runs[trial.number].outcomes == {"value": trial.value}
    best = session.get_menu(1)[0]
    assert best.inputs["learning rate"] >= 0.01
    assert session.name == "tuning"
    assert len(session.lease_runs(3)) == 2


def test_import_keeps_the_names_and_directions_of_objectives(client):
    study = optuna.create_study(directions=["maximize", "minimize"])
    with pytest.raises(FailedPreconditionError, match="no complete trial"):
        import_optuna_study(client, study)
    study.optimize(lambda trial: (trial.suggest_float("value_0", 0, 1), 1.0), n_trials=2)
    assert import_optuna_study(client, study).spec["objectives"] == [
        {"name": "value_0_", "goal": "maximize"},
        {"name": "value_1", "goal": "minimize"},
    ]


def test_sampler_mirrors_every_trial_and_keeps_answers(client):
    sampler = SteelyardSampler(client, seed=0, budget=3)
    study = optuna.create_study(sampler=sampler)
    study.enqueue_trial({"state": None, "learning rate": 0.5})
    study.optimize(evaluate_conditional_model, n_trials=1)
    first_session = sampler.get_session(study)
    first_session.add_comparison([{"value": 1}, {"value": 2}], best=0)
    study.enqueue_trial({"state": "tree"})
    study.optimize(evaluate_conditional_model, n_trials=7, catch=MemoryError)
    study.enqueue_trial({"learning rate": 0.123})
    study.optimize(evaluate_conditional_model, n_trials=2)

    session = sampler.get_session(study)
    assert [item.id for item in client.list_sessions()] == [session.id] != [first_session.id]
    assert len(session.answers()) == 1
    runs = [run for run in session.evaluations() if run.state != "withdrawn"]
    actual = sorted((run.inputs["learning rate"], run.state == "succeeded") for run in runs)
    expected = [(x.params["learning rate"], x.state == TrialState.COMPLETE) for x in study.trials]
    assert actual == sorted(expected)
    assert sum(not run.imported for run in runs) >= 6


def test_sampler_finds_a_constrained_optimum(client):
    def evaluate_trial(trial):
        x, y = trial.suggest_float("x", -5, 5), trial.suggest_float("y", -5, 5)
        trial.set_constraint("sum", 2 - x - y)
        return x**2 + y**2

    study = optuna.create_study(sampler=SteelyardSampler(client, seed=0, budget=20))
    study.optimize(evaluate_trial, n_trials=20)
    # The optimum is 2. Twenty random trials come within 0.2 of it with a probability of 1%.
    assert 2 <= study.best_value < 2.2


def test_threads_and_hyperband_lose_no_trial(client):
    def evaluate_trial(trial):
        layer_count = trial.suggest_int("layers", 1, 3)
        loss = sum(
            trial.suggest_float(f"w.{index}", 0, 1, step=0.01) for index in range(layer_count)
        )
        loss += trial.suggest_categorical("batch", [16, 32]) / 1000
        loss += trial.suggest_categorical("bias", [True, False])
        loss += len(trial.suggest_categorical("norm", ["None", "nan", "n/a"]))
        trial.report(loss, step=1)
        if trial.should_prune():
            raise optuna.TrialPruned
        return loss

    sampler = SteelyardSampler(client, seed=1)
    study = optuna.create_study(sampler=sampler, pruner=optuna.pruners.HyperbandPruner(1, 9))
    study.optimize(evaluate_trial, n_trials=8, n_jobs=2)
    runs = sampler.get_session(study).evaluations()
    actual = {
        run.outputs["trial"]: run.outputs["value"] for run in runs if run.state == "succeeded"
    }
    assert actual == {x.number: x.value for x in study.get_trials(states=[TrialState.COMPLETE])}


def test_concurrent_trials_get_distinct_values(client):
    study = optuna.create_study(sampler=SteelyardSampler(client, seed=0))
    study.optimize(lambda trial: trial.suggest_int("n", 1, 4), n_trials=1)
    values = [study.ask().suggest_int("n", 1, 4) for _ in range(4)]
    assert sorted([study.trials[0].value, *values[:3]]) == [1, 2, 3, 4]
    assert 1 <= values[3] <= 4


PARENTS = [
    Parameter("kind", CategoricalDistribution(["a", "b", "c"])),
    Parameter("layers", IntDistribution(1, 4)),
    Parameter("bias", CategoricalDistribution([True, False])),
    Parameter("x", FloatDistribution(0, 1)),
]


@pytest.mark.parametrize(
    ("is_active", "expected"),
    [
        (lambda row: True, ""),
        (lambda row: row["kind"] != "b", '`kind` in ("a", "c")'),
        (lambda row: row["layers"] > 2, "`layers` >= 3"),
        (lambda row: row["kind"] == "a" and row["bias"], '`kind` == "a" and `bias` == 1'),
        (lambda row: row["x"] < 0.5, "`x` <= 0.25"),
        (lambda row: row["kind"] == "a" or row["bias"], None),
    ],
)
def test_condition_is_inferred_from_the_trials(is_active, expected):
    grid = list(itertools.product("abc", range(1, 5), [True, False], [0.0, 0.25, 0.75]))
    random.Random(0).shuffle(grid)
    rows = [{x.name: value for x, value in zip(PARENTS, values, strict=True)} for values in grid]
    rows = [row | {"child": 1} if is_active(row) else row for row in rows]
    assert infer_condition("child", PARENTS, rows) == expected
