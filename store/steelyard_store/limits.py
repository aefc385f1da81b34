"""Size limits of requests and sessions, as listed in docs/reference/limits.md.

The limits that clients also apply are in `steelyard.limits` and `steelyard.tables.limits`.
"""

from steelyard.errors import InvalidArgumentError, ResourceExhaustedError

MAX_OBJECTIVES = 30
MAX_VARIABLES = 100
MAX_UNCERTAINTIES = 30
MAX_SCENARIOS = 1_000
MAX_CHOICES = 1_000
MAX_CONSTRAINTS = 200
MAX_SAMPLED_CONSTRAINT_PROBABILITY = 0.999
MAX_NAME_LENGTH = 200
MAX_REQUEST_ID_LENGTH = 128
MAX_PEOPLE = 50
MAX_ANSWERS = 2_000
MAX_RUN_BUDGET = 2_000
MAX_TOTAL_RUNS = 4_000
MAX_OPTIONS = 4
MAX_MENU_SIZE = 32
MAX_PREDICTED_DESIGNS = 1_000
MAX_KEPT_VALUES = 10_000
MAX_REASON_LENGTH = 1_000
MAX_LISTED_ROWS = 1_000
MAX_CONDITIONAL_FRONTS = 16
MAX_ANALYZED_DESIGNS = 10_000
MAX_ANALYZED_OUTCOMES = 50_000_000


def check_request_limit(count: int, limit: int, noun: str, field: str) -> None:
    """Raise `InvalidArgumentError` if the request's `field` has more than `limit` items."""
    if count > limit:
        raise InvalidArgumentError(
            f"{field} must have at most {limit:,} {noun}, got {count:,} {noun}.", field=field
        )


def check_session_limit(count: int, limit: int, noun: str) -> None:
    """Raise `ResourceExhaustedError` if a request would bring a session's total above `limit`."""
    if count > limit:
        raise ResourceExhaustedError(
            f"A session holds at most {limit:,} {noun}, and this request would make it {count:,}. "
            "Continue in a new session."
        )
