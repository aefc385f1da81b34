"""The policy of sessions whose designs are the rows of a table."""

from steelyard.names import find_column_index
from steelyard.session_kind import SessionKind
from steelyard.v1.analysis_pb2 import AnalysisOptions
from steelyard.v1.session_pb2 import Table, TableSummary
from steelyard.v1.spec_pb2 import Spec
from steelyard_store.event_log.state import SessionState
from steelyard_store.sessions.policies.base import SessionPolicy
from steelyard_store.specs.bound_table import BoundTable
from steelyard_store.specs.scenarios import count_scenarios
from steelyard_store.specs.validation import require_condition


class TablePolicy(SessionPolicy):
    """The designs are evaluated beforehand, and the archive never grows."""

    kind = SessionKind.TABLE
    description = "a table"

    def validate_spec(self, spec: Spec) -> None:
        message = "cannot be combined with a table. Remove one, or import the table as earlier runs"
        require_condition(not spec.HasField("simulator"), "simulator", message)

    def bind_table(self, spec: Spec, table: Table | None) -> TableSummary:
        assert table is not None
        bound_table = BoundTable(spec, table)
        for group in (spec.variables, spec.uncertainties, spec.objectives):
            for item in group:
                is_formula = item.name in bound_table.compiled_spec.formulas
                if not item.unit and not is_formula and item.name in bound_table.columns:
                    item.unit = bound_table.columns[item.name].unit
        return bound_table.build_summary()

    def count_analyzed_points(self, state: SessionState, options: AnalysisOptions) -> int:
        """Every complete row is analyzed, in each scenario of the sampled uncertainties."""
        summary = state.table_summary or TableSummary()
        headers = [column.name for column in summary.columns]
        sampled_uncertainties = [
            item
            for item in state.spec.uncertainties
            if find_column_index(item.name, headers) is None
        ]
        scenario_count = count_scenarios(state.spec, sampled_uncertainties, options.scenario_count)
        return (summary.row_count - summary.set_aside_count) * scenario_count
