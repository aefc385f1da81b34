"""An Optuna sampler whose proposals come from a Steelyard session."""

import secrets
import threading
from typing import Any

from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, RandomSampler
from optuna.trial import FrozenTrial

from steelyard.client import Client
from steelyard.embedded import start_embedded_service
from steelyard.errors import FailedPreconditionError
from steelyard.integrations.optuna.studies import FINISHED_STATES, StudyConverter, describe_failure
from steelyard.session import Session
from steelyard.types import LeasedRun

SEED_COUNT = 2**32


class SteelyardSampler(BaseSampler):
    """Samples the parameters of each trial by Steelyard's Bayesian optimization.

    The study is the source of truth, and a session mirrors its finished trials. A failed or pruned
    trial is a failed run. A parameter that no complete trial has had is sampled at random. When
    trials reveal a new parameter, range or constraint, a new session takes over the answers.

    `client` defaults to an embedded service. `budget` is the expected number of trials; it grows
    when it is spent. `spec` adds fields to the inferred spec, such as `preferences`.
    """

    def __init__(
        self,
        client: Client | None = None,
        *,
        seed: int | None = None,
        budget: int = 100,
        **spec: Any,
    ) -> None:
        self._client = client or start_embedded_service()
        self._seed = secrets.randbelow(SEED_COUNT) if seed is None else seed
        self._budget, self._spec_fields = budget, spec
        self._random_sampler = RandomSampler(seed)
        self._lock = threading.Lock()
        self._study_name: str | None = None
        self._mirrored_numbers: set[int] = set()
        self._runs_by_trial_number: dict[int, LeasedRun] = {}
        self._converter: StudyConverter | None = None
        self._session: Session | None = None

    def get_session(self, study: Study) -> Session:
        """Return the session, with all finished trials. Answers there guide the search."""
        with self._lock:
            self._synchronize(study)
            if self._session is None:
                raise FailedPreconditionError(
                    f'Study "{study.study_name}" has no complete trial with a parameter yet.'
                )
            return self._session.refresh()

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        """Return every parameter that is a variable of the session, conditional ones included."""
        with self._lock:
            self._synchronize(study)
            parameters = self._converter.parameters if self._converter else {}
            return {name: parameter.distribution for name, parameter in parameters.items()}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        """Lease a run for `trial`, and return its inputs. An exhausted space gives none."""
        with self._lock:
            if self._session is None or self._converter is None:
                return {}
            runs = self._lease_next_run(self._session)
            if not runs:
                return {}
            self._runs_by_trial_number[trial.number] = runs[0]
            return {
                name: self._converter.parameters[name].decode_value(value)
                for name, value in runs[0].inputs.items()
                if name in search_space
            }

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        """Return a random value for a parameter that the leased run does not have."""
        return self._random_sampler.sample_independent(study, trial, param_name, param_distribution)

    def reseed_rng(self) -> None:
        """Reseed the random sampler. Parallel trials hold distinct leases, which need no seed."""
        self._random_sampler.reseed_rng()

    def _lease_next_run(self, session: Session) -> list[LeasedRun]:
        if runs := session.lease_runs():
            return runs
        progress = session.progress()
        used_count = progress.finished + progress.open
        if used_count < (progress.budget or 0):
            return []
        session.update(budget=used_count + max(self._budget, 1))
        return session.lease_runs()

    def _synchronize(self, study: Study) -> None:
        """Add the trials that have finished since the last call, in this process or another."""
        if self._study_name not in (None, study.study_name):
            raise FailedPreconditionError(
                f'This sampler belongs to the study "{self._study_name}". Create another for '
                f'"{study.study_name}".'
            )
        self._study_name = study.study_name
        # HyperbandPruner passes a proxy that has only one bracket's trials, and no metric names.
        study = getattr(study, "_study", study)
        trials = study.get_trials(deepcopy=False, states=FINISHED_STATES)
        new_trials = [trial for trial in trials if trial.number not in self._mirrored_numbers]
        if not new_trials:
            return
        converter = StudyConverter(study, trials)
        if self._session and self._converter and converter.problem == self._converter.problem:
            self._add_trials(self._session, converter, new_trials)
        elif converter.parameters:
            self._replace_session(converter, trials)
        self._mirrored_numbers.update(trial.number for trial in new_trials)

    def _add_trials(
        self, session: Session, converter: StudyConverter, trials: list[FrozenTrial]
    ) -> None:
        unleased_trials = []
        for trial in trials:
            run = self._runs_by_trial_number.pop(trial.number, None)
            inputs, failure = converter.encode_inputs(trial), describe_failure(trial)
            if run and failure and inputs.items() <= run.inputs.items():
                session.report_run(run.id, failure=failure)
            elif run and inputs == run.inputs:
                session.report_run(run.id, converter.encode_outputs(trial))
            else:
                unleased_trials.append(trial)
                if run:
                    # The trial had fixed values, or a narrower range than the session's.
                    reason = f"Trial {trial.number} used other values."
                    session.report_run(run.id, failure=reason, transient=True)
                    session.cancel_runs([run.id])
        if unleased_trials:
            session.import_runs(converter.build_table(unleased_trials, excludes_pruned=False))

    def _replace_session(self, converter: StudyConverter, trials: list[FrozenTrial]) -> None:
        old_session = self._session
        # With the same seed, the new session would repeat the initial design of the old one.
        fields: dict[str, Any] = self._spec_fields | {
            "seed": (self._seed + len(trials)) % SEED_COUNT
        }
        if old_session and old_session.refresh().message.answer_count:
            fields["preferences"] = {
                **fields.get("preferences", {}),
                "answers_from": old_session.id,
            }
        self._session = converter.create_session(
            self._client, trials, self._budget, fields, excludes_pruned=False
        )
        self._converter = converter
        self._runs_by_trial_number.clear()
        if old_session:
            old_session.delete()
