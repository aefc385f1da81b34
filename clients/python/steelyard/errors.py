"""The API's exceptions. The service raises them, and the client rebuilds them from the status."""

from collections.abc import Iterator
from contextlib import contextmanager

_ERROR_CLASS_BY_REASON: dict[str, type["Error"]] = {}


class Error(Exception):
    """The base class of API errors.

    `code` is the canonical gRPC status code, and `reason` the more specific one in its `ErrorInfo`.
    `field` is the path of the invalid request field, or empty if no single field is the cause.
    `retry_after` is the number of seconds before which a retry will fail too, if that is known.
    """

    code = reason = "INTERNAL"

    def __init__(self, message: str, *, field: str = "", retry_after: float | None = None) -> None:
        super().__init__(message)
        self.field, self.retry_after = field, retry_after

    def __init_subclass__(cls) -> None:
        # A subclass that inherits its reason is sent, and rebuilt, as its parent.
        _ERROR_CLASS_BY_REASON.setdefault(cls.reason, cls)


def get_error_class(reason: str, default: type[Error] = Error) -> type[Error]:
    """Return the exception class whose `reason` is given, or `default` for an unknown reason."""
    return _ERROR_CLASS_BY_REASON.get(reason, default)


class InvalidArgumentError(Error):
    """The spec, table or request is invalid, whatever the state of the session."""

    code = reason = "INVALID_ARGUMENT"


class NotFoundError(Error):
    """The session, query, run or token does not exist."""

    code = reason = "NOT_FOUND"


class AlreadyExistsError(Error):
    """A session with the id of the imported one exists."""

    code = reason = "ALREADY_EXISTS"


class FailedPreconditionError(Error):
    """The request conflicts with the state of the session or of the store."""

    code = reason = "FAILED_PRECONDITION"


class UnauthenticatedError(Error):
    """The token is missing, unknown or revoked."""

    code = reason = "UNAUTHENTICATED"


class PermissionDeniedError(Error):
    """The token is valid, but its scope excludes this RPC, session or person."""

    code = reason = "PERMISSION_DENIED"


class ResourceExhaustedError(Error):
    """A limit is reached, or the store is full. Nothing was written."""

    code = reason = "RESOURCE_EXHAUSTED"


class QuotaExceededError(ResourceExhaustedError):
    """The write would exceed the session's storage quota."""

    reason = "QUOTA_EXCEEDED"


class RateLimitedError(ResourceExhaustedError):
    """The call exceeds the rate or concurrency limit. It can be retried unchanged."""

    reason = "RATE_LIMITED"


class DeadlineExceededError(Error):
    """The caller's `timeout` expired."""

    code = reason = "DEADLINE_EXCEEDED"


class UnavailableError(Error):
    """The service or its store is unreachable. The call may or may not have taken effect."""

    code = reason = "UNAVAILABLE"


class NoWorkerError(UnavailableError):
    """The result is not computed yet, and no worker is running."""

    reason = "NO_WORKER"


class JobFailedError(Error):
    """A job failed in all its attempts. Repeating the call enqueues it again."""

    reason = "JOB_FAILED"


@contextmanager
def convert_file_errors(verb: str, path: object) -> Iterator[None]:
    """Convert an `OSError` in the block to "Cannot VERB PATH: REASON."."""
    try:
        yield
    except OSError as error:
        raise InvalidArgumentError(f"Cannot {verb} {path}: {error.strerror}.") from error
