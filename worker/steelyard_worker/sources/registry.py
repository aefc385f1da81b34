"""The design source of each session kind. No other worker module reads the kind."""

from steelyard.session_kind import SessionKind
from steelyard_worker.context import JobContext
from steelyard_worker.sources.archive import Archive
from steelyard_worker.sources.base import DesignSource
from steelyard_worker.sources.runs import RunSource
from steelyard_worker.sources.search import SearchSource
from steelyard_worker.sources.table import TableSource

DESIGN_SOURCES: dict[SessionKind, type[DesignSource[Archive]]] = {
    SessionKind.TABLE: TableSource,
    SessionKind.FORMULAS: SearchSource,
    SessionKind.FAST_SIMULATOR: SearchSource,
    SessionKind.SLOW_SIMULATOR: RunSource,
}


def create_design_source(context: JobContext) -> DesignSource[Archive]:
    """Return the design source of the job's session."""
    return DESIGN_SOURCES[context.state.kind](context)
