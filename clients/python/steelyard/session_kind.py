"""The session kind. No other module of the SDK derives it from a spec."""

from enum import Enum, auto

from steelyard.v1.session_pb2 import Session
from steelyard.v1.spec_pb2 import Spec


class SessionKind(Enum):
    """What evaluates a session's designs. Callers use the properties, not the members."""

    TABLE = auto()
    FORMULAS = auto()
    FAST_SIMULATOR = auto()
    SLOW_SIMULATOR = auto()

    @classmethod
    def from_spec(cls, spec: Spec, has_table: bool) -> "SessionKind":
        """Return the kind of a session with this valid spec."""
        if has_table:
            return cls.TABLE
        if not spec.HasField("simulator"):
            return cls.FORMULAS
        return cls.SLOW_SIMULATOR if spec.simulator.speed == "slow" else cls.FAST_SIMULATOR

    @classmethod
    def from_session(cls, session: Session) -> "SessionKind":
        """Return the kind of the session that this message describes."""
        return cls.from_spec(session.spec, session.HasField("table"))

    @property
    def has_table(self) -> bool:
        """Whether the designs are the rows of an uploaded table."""
        return self is SessionKind.TABLE

    @property
    def has_simulator(self) -> bool:
        """Whether the user's code leases evaluations, so that the session has a `Progress`."""
        return self in (SessionKind.FAST_SIMULATOR, SessionKind.SLOW_SIMULATOR)

    @property
    def has_individual_runs(self) -> bool:
        """Whether each evaluation is an expensive run that is leased and logged on its own."""
        return self is SessionKind.SLOW_SIMULATOR

    @property
    def analysis_spends_budget(self) -> bool:
        """Whether a robustness analysis calls the simulator, having no surrogate or formulas."""
        return self is SessionKind.FAST_SIMULATOR
