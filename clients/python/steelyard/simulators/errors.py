"""The exceptions by which a simulator tells the runner how a run ended."""

from steelyard.errors import FailedPreconditionError

# The failed runs after which the runner checks whether to raise `BrokenSimulatorError`.
DEFAULT_MAX_CONSECUTIVE_FAILURES = 5


class RunFailedError(Exception):
    """The design cannot be evaluated. The message is reported as its failure, with no traceback."""

    @classmethod
    def from_timeout(cls, timeout: float) -> "RunFailedError":
        """Return the failure of a run that exceeded `timeout` seconds."""
        return cls(f"The run took longer than {timeout:g} s.")


class TransientRunError(Exception):
    """The run was interrupted for a reason unrelated to its design, and will be retried."""


class BrokenSimulatorError(FailedPreconditionError):
    """The simulator cannot evaluate any design. The runner stops, and requeues the failed runs."""
