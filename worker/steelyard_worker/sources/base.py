"""The interface between the job handlers and the session kinds."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from torch import Tensor

from steelyard.errors import FailedPreconditionError
from steelyard.v1.analysis_pb2 import AnalysisOptions
from steelyard.v1.session_pb2 import Design, Table
from steelyard_engine import preference
from steelyard_engine.surrogate import Surrogate
from steelyard_store.columns import Array, Arrays
from steelyard_store.event_log.state import SessionState
from steelyard_worker.context import JobContext
from steelyard_worker.conversion.preferences import encode_answers
from steelyard_worker.metrics import measure_phase
from steelyard_worker.sources.analysis_grid import AnalysisGrid
from steelyard_worker.sources.archive import Archive

ArchiveT_co = TypeVar("ArchiveT_co", bound=Archive, covariant=True)

ARCHIVE_CACHE_NAME = "archive"
NO_MODEL_MESSAGE = (
    "This session has a fixed set of designs, so it cannot evaluate others. "
    "Use a session with formulas or a simulator."
)


class PairSelection(NamedTuple):
    """The pair for a person's next query, and the archive that its indices refer to.

    `posterior` is None if no design is feasible, and `pair` is None if no query remains.
    `added_designs` are the designs that the selection evaluated, which are logged with the query.
    """

    archive: Archive
    posterior: preference.UtilityPosterior | None = None
    pair: preference.Pair | None = None
    added_designs: Table | None = None


class DesignSource(ABC, Generic[ArchiveT_co]):
    """Supplies the evaluated designs of one session kind to a job.

    To add a kind, implement the abstract methods and add the class to `DESIGN_SOURCES`.
    """

    def __init__(self, context: JobContext) -> None:
        self.context = context

    @abstractmethod
    def build_archive(self) -> ArchiveT_co:
        """Return the evaluated designs that queries and menus select from."""

    @abstractmethod
    def build_analysis_grid(self, options: AnalysisOptions) -> AnalysisGrid:
        """Return the outcomes of designs × scenarios for a robustness analysis."""

    def load_archive(self) -> ArchiveT_co:
        """Return the result of `build_archive`, which is cached until the designs change."""
        version = self.context.state.archive_version
        return self.context.get_or_build(ARCHIVE_CACHE_NAME, version, self.build_archive)

    def load_surrogate(self) -> Surrogate | None:
        """Return the model of the simulator, or None if the source has none."""
        return None

    def predict_outcomes(self, designs: Sequence[Design]) -> dict[int, Design]:
        """Return each of `designs`, which have only `inputs`, with its outcomes, by its index."""
        raise FailedPreconditionError(NO_MODEL_MESSAGE)

    def compute_sensitivity_indices(self) -> Sequence[Tensor]:
        """Return the total Sobol indices (d + r, m), and the bounds of their 90% intervals."""
        raise FailedPreconditionError(NO_MODEL_MESSAGE)

    def get_input_columns(self) -> tuple[Arrays, Array | None]:
        """Return the named inputs (N,) of the archive, and its row numbers (N,) in a file."""
        archive = self.load_archive()
        return archive.encoder.decode_designs(archive.designs.inputs), None

    def select_pair(self, state: SessionState, person: str) -> PairSelection:
        """Fit the utility of `person` to their answers in `state`, and select the next pair.

        `state` may contain a hypothetical answer that the state of the context does not.
        """
        archive = self.load_archive()
        if archive.candidates is None:
            return PairSelection(archive)
        answers = encode_answers(archive.encoder, state, person, archive.device)
        with measure_phase("fit", archive.device):
            posterior = preference.fit(archive.candidates, answers)
        with measure_phase("acquisition", archive.device):
            return PairSelection(archive, posterior, preference.ask(posterior))
