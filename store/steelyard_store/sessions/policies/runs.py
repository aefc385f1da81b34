"""The policy of sessions whose runs are selected one by one, by Bayesian optimization."""

from steelyard.session_kind import SessionKind
from steelyard.v1.evaluation_pb2 import Evaluation
from steelyard.v1.spec_pb2 import Spec
from steelyard_store import limits
from steelyard_store.backends.contract import Job
from steelyard_store.event_log.state import SessionState
from steelyard_store.jobs.keys import ProposalKey, create_job
from steelyard_store.jobs.queues import create_evaluation_job
from steelyard_store.sessions.policies.base import SessionPolicy, validate_simulator_spec
from steelyard_store.specs.validation import require_condition


class SlowSimulatorPolicy(SessionPolicy):
    """A run is proposed when a simulator asks for one, and its result is logged."""

    kind = SessionKind.SLOW_SIMULATOR
    description = "a slow simulator"

    def validate_spec(self, spec: Spec) -> None:
        validate_simulator_spec(spec)
        field, budget = "simulator.budget", spec.simulator.budget
        message = "is missing. Say how many runs to spend"
        require_condition(spec.simulator.HasField("budget"), field, message)
        limits.check_request_limit(budget, limits.MAX_RUN_BUDGET, "slow runs", field)
        for objective in spec.objectives:
            message = (
                "must each have a direction or a target for a slow simulator, got the goal "
                f'"none" for "{objective.name}"'
            )
            require_condition(objective.goal != "none", "objectives", message)

    def get_initial_jobs(self, state: SessionState) -> list[Job]:
        """Return the job that recomputes the study report, if a change has invalidated it."""
        is_outdated = state.study is None and state.result_run_ids
        return [create_job(state.id, ProposalKey())] if is_outdated else []

    def get_required_jobs(self, state: SessionState) -> list[Job]:
        jobs = [
            create_evaluation_job(state.id, run.id)
            for run in state.evaluations.values()
            if run.state == Evaluation.STATE_OPEN and not run.imported
        ]
        if state.pending_confirmations:
            jobs.append(create_job(state.id, ProposalKey()))
        return jobs

    def get_stop_reason(self, state: SessionState) -> str | None:
        if state.pending_confirmations:
            return None
        if state.progress.finished >= state.progress.budget:
            return f"The budget of {state.progress.budget:,} runs is spent."
        if state.is_space_exhausted and state.progress.open == 0:
            return "The space is exhausted: every design has been run."
        return None

    def get_producer_job(self, state: SessionState) -> Job | None:
        if state.pending_confirmations or state.remaining_run_budget > 0:
            return create_job(state.id, ProposalKey())
        return None

    def is_fully_leased(self, state: SessionState) -> bool:
        return self.get_producer_job(state) is None

    def expects_more_runs(self, state: SessionState) -> bool:
        return self.get_stop_reason(state) is None
