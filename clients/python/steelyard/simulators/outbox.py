"""The outbox pattern: results stay on disk until the service acknowledges them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from steelyard.atomic_file import write_atomically
from steelyard.environment import get_data_directory
from steelyard.v1.service_pb2 import ReportEvaluationRequest


class Outbox:
    """The unacknowledged reports of one session. Runners may share it: reporting is idempotent."""

    def __init__(self, session_id: str) -> None:
        self._directory = get_data_directory() / "outbox"
        self._prefix = quote(session_id, safe="")
        self._directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._directory.mkdir(mode=0o700, exist_ok=True)

    def save_report(self, report: ReportEvaluationRequest) -> None:
        """Write a report durably. Errors are ignored, so a full disk does not block delivery."""
        with suppress(OSError), write_atomically(self._get_path(report)) as file:
            file.write(report.SerializeToString())

    def remove_report(self, report: ReportEvaluationRequest) -> None:
        """Delete a report, unless another runner has done so."""
        self._get_path(report).unlink(missing_ok=True)

    def list_reports(self) -> Iterator[ReportEvaluationRequest]:
        """Yield the saved reports, including those of earlier processes."""
        for path in sorted(self._directory.glob(f"{self._prefix}.*.result")):
            with suppress(FileNotFoundError):
                yield ReportEvaluationRequest.FromString(path.read_bytes())

    def _get_path(self, report: ReportEvaluationRequest) -> Path:
        return self._directory / f"{self._prefix}.{quote(report.evaluation_id, safe='')}.result"
