"""Running a user's simulator on the evaluations that it leases from a session."""

from steelyard.simulators.context import RunContext, get_run_context
from steelyard.simulators.errors import BrokenSimulatorError, TransientRunError

__all__ = ["BrokenSimulatorError", "RunContext", "TransientRunError", "get_run_context"]
