"""Converting an Optuna study to a spec, and its trials to runs."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from steelyard.client import Client
from steelyard.connection import logger
from steelyard.errors import FailedPreconditionError
from steelyard.integrations.optuna.conditions import infer_condition
from steelyard.integrations.optuna.parameters import Parameter
from steelyard.names import format_name_list, get_reserved_header
from steelyard.session import Session
from steelyard.tables import Column, Table
from steelyard.types import Values

FINISHED_STATES = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL)
MAX_NAME_LENGTH = 200


def import_optuna_study(client: Client, study: Study, *, budget: int = 0, **spec: Any) -> Session:
    """Return a new slow-simulator session whose runs are the finished trials of `study`.

    A failed trial is a failed run, and a pruned one is an excluded run. `budget` is the number of
    further runs, and `spec` adds or replaces fields of the inferred spec.
    """
    trials = study.get_trials(deepcopy=False, states=FINISHED_STATES)
    converter = StudyConverter(study, trials)
    if not converter.parameters:
        raise FailedPreconditionError(
            f'Study "{study.study_name}" has no complete trial with a parameter.'
        )
    if converter.omitted_names:
        logger.warning(
            "These parameters are left out, because the others do not explain which trials have "
            "them: %s",
            format_name_list(converter.omitted_names),
        )
    return converter.create_session(client, trials, budget, spec, excludes_pruned=True)


class StudyConverter:
    """The problem that the complete trials among `trials` define.

    Attributes:
        parameters: The parameters that are variables, by name.
        omitted_names: The conditional parameters whose condition could not be inferred.
        problem: The spec's `variables`, `objectives` and `constraints`.
    """

    def __init__(self, study: Study, trials: Sequence[FrozenTrial]) -> None:
        complete_trials = [trial for trial in trials if trial.state == TrialState.COMPLETE]
        self._study_name = study.study_name[:MAX_NAME_LENGTH]
        self.parameters: dict[str, Parameter] = {}
        self.omitted_names: list[str] = []
        variables = self._infer_variables(complete_trials)

        taken_names = set(self.parameters)
        indices = range(len(study.directions))
        default_names = [f"value_{index}" for index in indices] if len(indices) > 1 else ["value"]
        self._objective_names = [
            _make_unique(name, taken_names) for name in study.metric_names or default_names
        ]
        keys = sorted({key for trial in complete_trials for key in trial.constraints})
        self._constraint_names = {x: _make_unique(f"constraint_{x}", taken_names) for x in keys}
        goals = zip(self._objective_names, study.directions, strict=True)
        self.problem = {
            "variables": variables,
            "objectives": [{"name": name, "goal": goal.name.lower()} for name, goal in goals],
            "constraints": [f"`{name}` <= 0" for name in self._constraint_names.values()],
        }

    def create_session(
        self,
        client: Client,
        trials: Sequence[FrozenTrial],
        budget: int,
        spec_fields: Mapping[str, Any],
        excludes_pruned: bool,
    ) -> Session:
        """Return a new session with `trials` as its runs. If their import fails, none is left."""
        simulator = {"speed": "slow", "budget": budget, **spec_fields.get("simulator", {})}
        spec = {"name": self._study_name, **self.problem, **spec_fields, "simulator": simulator}
        session = client.create_session(spec)
        try:
            session.import_runs(self.build_table(trials, excludes_pruned))
        except BaseException:
            session.delete()
            raise
        return session.refresh()

    def encode_inputs(self, trial: FrozenTrial) -> Values:
        """Return the values of the variables that `trial` has."""
        return _encode_params(trial, self.parameters)

    def encode_outputs(self, trial: FrozenTrial) -> Values:
        """Return the values and constraints that `trial` has, and its number."""
        outputs = dict(zip(self._objective_names, trial.values or (), strict=False))
        for key, value in trial.constraints.items():
            if key in self._constraint_names:
                outputs[self._constraint_names[key]] = value
        return outputs | {_make_unique("trial", self._get_user_names()): trial.number}

    def build_table(self, trials: Sequence[FrozenTrial], excludes_pruned: bool) -> Table:
        """Return a table for `import_runs`. A pruned trial is excluded, or else a failure."""
        user_names = self._get_user_names()
        state_header = get_reserved_header("state", user_names)
        failure_header = get_reserved_header("failure", user_names)
        rows = []
        for trial in trials:
            row = self.encode_inputs(trial) | self.encode_outputs(trial)
            is_excluded = excludes_pruned and trial.state == TrialState.PRUNED
            row[state_header] = "pruned" if is_excluded else ""
            has_result = is_excluded and trial.values
            row[failure_header] = "" if has_result else describe_failure(trial) or ""
            rows.append(row)
        headers = dict.fromkeys([*user_names, *rows[0]])
        columns = [_build_column(name, [row.get(name) for row in rows]) for name in headers]
        return Table(columns, rows=[trial.number + 1 for trial in trials])

    def _get_user_names(self) -> list[str]:
        return [*self.parameters, *self._objective_names, *self._constraint_names.values()]

    def _infer_variables(self, trials: Sequence[FrozenTrial]) -> list[dict[str, Any]]:
        distributions: dict[str, list[BaseDistribution]] = defaultdict(list)
        for trial in trials:
            for name, distribution in trial.distributions.items():
                distributions[name].append(distribution)
        # A parent is in at least as many trials as its child, so this order rules out cycles.
        names = sorted(distributions, key=lambda name: -len(distributions[name]))
        candidates = {x: Parameter.from_distributions(x, distributions[x]) for x in names}
        rows = [_encode_params(trial, candidates) for trial in trials]
        variables = []
        for name, parameter in candidates.items():
            condition = infer_condition(name, list(self.parameters.values()), rows)
            if condition is None:
                self.omitted_names.append(name)
            else:
                self.parameters[name] = parameter
                variables.append(parameter.build_variable() | {"active_if": condition})
        return sorted(variables, key=lambda variable: variable["name"])


def describe_failure(trial: FrozenTrial) -> str | None:
    """Return why a finished trial has no final values, or None if it is complete."""
    if trial.state == TrialState.COMPLETE:
        return None
    return f"Trial {trial.number} {'was pruned' if trial.state == TrialState.PRUNED else 'failed'}."


def _encode_params(trial: FrozenTrial, parameters: Mapping[str, Parameter]) -> Values:
    params = trial.params
    return {name: x.encode_value(params[name]) for name, x in parameters.items() if name in params}


def _make_unique(name: str, taken_names: Collection[str]) -> str:
    while name in taken_names:
        name += "_"
    return name


def _build_column(name: str, cells: Sequence[Any]) -> Column:
    if any(isinstance(cell, str) for cell in cells):
        return Column(name, texts=[cell or "" for cell in cells])
    return Column(name, numbers=[math.nan if cell is None else float(cell) for cell in cells])
