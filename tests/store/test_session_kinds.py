"""Each session kind has a policy, and no other module tests the kind."""

import ast
from pathlib import Path

import pytest

from steelyard.session_kind import SessionKind
from steelyard.v1.evaluation_pb2 import Evaluation
from steelyard.v1.session_pb2 import Table
from steelyard_store.sessions.policies import POLICIES, get_policy
from steelyard_store.v1.log_pb2 import Asked, BatchEvaluated, Confirming, Event, Explored, Proposed
from tests.helpers.problems import SLOW_SIMULATOR_SPEC

REPOSITORY_ROOT = Path(__file__).parents[2]
PACKAGES = ["store/steelyard_store", "service/steelyard_service", "worker/steelyard_worker"]
EXEMPT_PATHS = (
    "store/steelyard_store/event_log/state.py",
    "store/steelyard_store/event_log/spec_events.py",
    "store/steelyard_store/sessions/policies/",
    "worker/steelyard_worker/sources/registry.py",
)

TABLE = Table(columns=[{"name": "f", "numbers": [1, 2]}, {"name": "g", "numbers": [2, 1]}])
TABLE_SPEC = {"objectives": SLOW_SIMULATOR_SPEC["objectives"]}
FORMULA_SPEC = {
    "variables": SLOW_SIMULATOR_SPEC["variables"],
    "objectives": [{"name": "f", "goal": "minimize", "formula": "x"}],
}
FAST_SIMULATOR_SPEC = SLOW_SIMULATOR_SPEC | {"simulator": {"speed": "fast", "budget": 1000}}
SEARCH_EVENT = Event(explored=Explored(designs=TABLE))


def find_kind_tests(source):
    """Return the expressions in `source` that reveal a session's kind."""

    def is_kind_test(node):
        if isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "HasField":
            return ast.unparse(node.args[0]) in ("'simulator'", "'table'")
        if isinstance(node, ast.Attribute):
            owner = ast.unparse(node.value).lower()
            is_session_kind = node.attr == "kind" and ("state" in owner or "policy" in owner)
            return is_session_kind or node.attr == "speed"
        if isinstance(node, ast.Compare):
            return getattr(node.left, "attr", None) == "table_summary"
        # Any use of the enum or of a concrete policy needs an import.
        if isinstance(node, ast.ImportFrom):
            names = {alias.name for alias in node.names}
            imports_policy = ".policies." in f"{node.module}" and names != {"SessionPolicy"}
            return imports_policy or bool(names & {"SessionKind", "session_kind", "POLICIES"})
        return False

    return [ast.unparse(node) for node in ast.walk(ast.parse(source)) if is_kind_test(node)]


@pytest.mark.parametrize(
    "source",
    [
        "context.state.kind.has_table",
        "get_policy(state).kind",
        "spec.simulator.speed == 'slow'",
        "spec.HasField('simulator')",
        "state.table_summary is None",
        "from steelyard.session_kind import SessionKind",
        "from steelyard_store.sessions.policies.table import TablePolicy",
    ],
)
def test_find_kind_tests_detects_violation(source):
    assert len(find_kind_tests(source)) == 1


@pytest.mark.parametrize("package", PACKAGES)
def test_only_policies_and_source_registry_test_session_kind(package):
    paths = list((REPOSITORY_ROOT / package).rglob("*.py"))
    violations = {
        path.relative_to(REPOSITORY_ROOT).as_posix(): find_kind_tests(path.read_text("utf-8"))
        for path in paths
    }
    assert paths
    assert not {
        path: expressions
        for path, expressions in violations.items()
        if expressions and not path.startswith(EXEMPT_PATHS)
    }


def test_every_session_kind_has_a_policy():
    assert set(POLICIES) == set(SessionKind)


@pytest.mark.parametrize(
    ("spec", "table", "kind", "expected_jobs"),
    [
        (TABLE_SPEC, TABLE, SessionKind.TABLE, [("questions", "ask/")]),
        (FORMULA_SPEC, None, SessionKind.FORMULAS, [("questions", "explore/")]),
        (
            FORMULA_SPEC | {"preferences": {"mode": "a_posteriori"}},
            None,
            SessionKind.FORMULAS,
            [("heavy", "explore/")],
        ),
        (FAST_SIMULATOR_SPEC, None, SessionKind.FAST_SIMULATOR, [("questions", "explore/")]),
        (SLOW_SIMULATOR_SPEC, None, SessionKind.SLOW_SIMULATOR, []),
    ],
)
def test_create_session_enqueues_jobs_of_its_kind(
    create_session, store, spec, table, kind, expected_jobs
):
    assert create_session(spec, table).kind == kind
    claims = [
        claim
        for queue in ("questions", "heavy")
        for claim in store.claim_jobs(queue, "token", 9, 9)
    ]
    assert [(claim.job.queue, claim.job.name) for claim in claims] == expected_jobs


def get_required_job_names(state):
    return [job.name for job in get_policy(state).get_required_jobs(state)]


def test_search_session_requires_initial_search_then_query(create_session):
    state = create_session(FORMULA_SPEC)
    assert get_required_job_names(state) == ["explore/"]
    state = state.with_event(SEARCH_EVENT)
    assert get_required_job_names(state) == ["ask/"]
    assert get_required_job_names(state.with_event(Event(asked=Asked()))) == []


def test_fast_simulator_stops_when_budget_is_below_one_search(create_session):
    initial_state = create_session(FAST_SIMULATOR_SPEC)
    policy = get_policy(initial_state)

    def get_reason_after(evaluation_count, search_event=SEARCH_EVENT):
        batch_event = Event(batch_evaluated=BatchEvaluated(count=evaluation_count))
        return policy.get_stop_reason(
            initial_state.with_event(batch_event).with_event(search_event)
        )

    assert policy.get_stop_reason(initial_state) is None
    assert get_reason_after(488) is None
    assert get_reason_after(489) == "The budget of 1,000 evaluations is spent."
    assert "No design has worked" in get_reason_after(1, Event(explored=Explored()))


def test_slow_simulator_stops_at_budget_and_resumes_for_confirmation(create_session):
    state = create_session(SLOW_SIMULATOR_SPEC)
    policy = get_policy(state)
    runs = [Evaluation(id=f"run-{index}", state="STATE_OPEN") for index in range(4)]
    assert not policy.is_fully_leased(state)
    state = state.with_event(Event(proposed=Proposed(evaluations=runs)))
    assert policy.is_fully_leased(state)
    assert get_required_job_names(state) == [run.id for run in runs]
    for run in runs:
        assert policy.get_stop_reason(state) is None
        state = state.with_event(Event(evaluated=Evaluation(id=run.id, state="STATE_FAILED")))
    assert policy.get_stop_reason(state) == "The budget of 4 runs is spent."
    state = state.with_event(Event(confirming=Confirming()))
    assert policy.get_stop_reason(state) is None
    assert get_required_job_names(state) == ["propose/"]
