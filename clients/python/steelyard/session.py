"""A session's API. The modules of `steelyard.session_api` define its methods, by topic."""

from steelyard.session_api.analyses import AnalysisMethods
from steelyard.session_api.changes import ChangeMethods
from steelyard.session_api.preferences import PreferenceMethods
from steelyard.session_api.runs import RunMethods
from steelyard.session_api.scheduling import SchedulingMethods
from steelyard.session_api.simulators import SimulatorMethods


class Session(
    PreferenceMethods,
    ChangeMethods,
    SimulatorMethods,
    SchedulingMethods,
    RunMethods,
    AnalysisMethods,
):
    """A handle on one session, for one `person`.

    Properties read a snapshot that `refresh` renews. Methods always call the service. A `timeout`
    is in seconds, and None waits indefinitely.
    """
