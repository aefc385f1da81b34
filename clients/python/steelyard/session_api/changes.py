"""Changes to the spec and the table."""

from typing import Any

from steelyard import types
from steelyard.connection import PAGE_SIZE, iterate_pages
from steelyard.decoding import decode_history_entry, decode_session_change
from steelyard.session_api.handle import SessionHandle
from steelyard.specs import SpecSource, read_spec
from steelyard.updates import PATH_BY_KEYWORD
from steelyard.uploads import TableSource, upload_design_table
from steelyard.v1 import changes_pb2
from steelyard.v1.service_pb2 import UpdateSessionRequest


class ChangeMethods(SessionHandle):
    """The methods that change the problem. Each change is a new event in the session's log."""

    def update(self, /, **changes: Any) -> None:
        """Replace fields of the spec; None clears a field. Answers and runs are kept.

        The keywords are `name`, `variables`, `constraints`, `constraint_probability`, `baseline`,
        the simulator's `budget`, and the preferences' `options` and `risk_level`.
        """
        fields: dict[str, Any] = {}
        paths = [PATH_BY_KEYWORD.get(keyword, keyword) for keyword in changes]
        for path, value in zip(paths, changes.values(), strict=True):
            group, _, name = path.rpartition(".")
            parent = fields.setdefault(group, {}) if group else fields
            parent[name] = value
        request = UpdateSessionRequest(spec=read_spec(fields))
        request.update_mask.paths.extend(paths)
        self._set_snapshot(self._call_once("UpdateSession", request))

    def update_spec(
        self, spec: SpecSource, table: "TableSource | None" = None
    ) -> types.SessionChange:
        """Replace the whole spec, and with it the `table` if one is given.

        Answers and runs are kept wherever they still apply. The result says which were not.
        """
        request = changes_pb2.UpdateSpecRequest(spec=read_spec(spec))
        request.table_id = upload_design_table(self.connection, table, request.spec)
        return self._apply_change("UpdateSpec", request)

    def replace_table(self, table: TableSource) -> types.SessionChange:
        """Replace the table with a longer or corrected one, and return what was kept."""
        table_id = upload_design_table(self.connection, table, self.message.spec)
        return self._apply_change(
            "ReplaceTable", changes_pb2.ReplaceTableRequest(table_id=table_id)
        )

    def list_history(self) -> types.HistoryList:
        """Return the changes to the spec, the table and the runs, oldest first."""
        request = changes_pb2.ListHistoryRequest(session_id=self.id, page_size=PAGE_SIZE)
        pages = iterate_pages(self.connection, "ListHistory", request)
        return types.HistoryList(
            decode_history_entry(entry) for page in pages for entry in page.entries
        )

    def _apply_change(self, method_name: str, request: Any) -> types.SessionChange:
        response = self._call_once(method_name, request)
        self._set_snapshot(response.session)
        self.last_change = change = decode_session_change(response)
        return change
