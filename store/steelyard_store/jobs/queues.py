"""The job queues, and the worker role that consumes each. The values are stored and public."""

from steelyard_store.backends.contract import Job

# Jobs that a person is waiting for.
QUESTIONS_QUEUE = "questions"
# Speculative jobs, whose results a person may need soon.
PREFETCH_QUEUE = "ahead"
# Long-running jobs.
HEAVY_QUEUE = "heavy"
# The jobs of the first two queues that are too expensive to run ahead of other sessions' queries.
HEAVY_QUESTIONS_QUEUE = "heavy_questions"

QUESTIONS_ROLE = "questions"
HEAVY_ROLE = "heavy"

# Each role's queues, in order of priority.
QUEUES_BY_ROLE = {
    QUESTIONS_ROLE: (QUESTIONS_QUEUE, PREFETCH_QUEUE),
    HEAVY_ROLE: (HEAVY_QUESTIONS_QUEUE, HEAVY_QUEUE),
}


def get_worker_role(queue: str) -> str | None:
    """Return the worker role that consumes `queue`, or None for a simulator queue."""
    return next((role for role, queues in QUEUES_BY_ROLE.items() if queue in queues), None)


def get_simulator_queue(session_id: str) -> str:
    """Return the queue from which the session's simulators claim evaluations."""
    return f"simulator/{session_id}"


def create_evaluation_job(session_id: str, evaluation_id: str) -> Job:
    """Return the job of one evaluation, which simulators claim as workers claim other jobs."""
    return Job(get_simulator_queue(session_id), session_id, evaluation_id)
