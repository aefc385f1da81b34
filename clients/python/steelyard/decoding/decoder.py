"""Decoding the messages whose order and types come from a session's spec."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC
from typing import Any

from google.protobuf.struct_pb2 import Value

from steelyard import types
from steelyard.decoding.messages import (
    decode_advice,
    decode_estimate,
    decode_run_metadata,
    get_optional_field,
)
from steelyard.encoding import is_missing
from steelyard.specs import message_to_dict
from steelyard.v1 import analysis_pb2, evaluation_pb2, session_pb2
from steelyard.v1.prediction_pb2 import SensitivityIndices
from steelyard.v1.service_pb2 import ListDesignsResponse
from steelyard.v1.spec_pb2 import Spec

MEASURE_NAMES = [field.name for field in analysis_pb2.Measures.DESCRIPTOR.fields]


class MessageDecoder:
    """Decodes the responses of one session.

    Protobuf maps are unordered and all their numbers are doubles, so the decoder restores the
    order of the spec, and its `int` and `bool` inputs.
    """

    def __init__(self, session: session_pb2.Session) -> None:
        spec = session.spec
        quantities: list[Any] = [*spec.variables, *spec.uncertainties, *spec.objectives]
        quantities += session.table.columns
        names = dict.fromkeys(quantity.name for quantity in quantities)
        self._index_by_name = {name: index for index, name in enumerate(names)}
        self._type_by_name = _infer_input_types(spec)
        self._variable_by_name = {variable.name: variable for variable in spec.variables}
        self.objective_names = [objective.name for objective in spec.objectives]
        self.input_names = [*self._variable_by_name, *(item.name for item in spec.uncertainties)]
        # Reversed, so that a unit in the spec overrides one in the table's header.
        self.unit_by_name = {item.name: item.unit for item in reversed(quantities) if item.unit}

    def decode_values(self, values: Mapping[str, Value]) -> types.Values:
        """Return a map of protobuf `Value`s as Python values."""
        return {
            name: self._cast_value(name, value.number_value)
            if value.HasField("number_value")
            else getattr(value, value.WhichOneof("kind") or "string_value")
            for name, value in self._sort_by_spec(values).items()
        }

    def decode_columns(self, table: session_pb2.Table) -> dict[str, list[Any]]:
        """Return the values of a table by column. The cell of an inactive variable is None."""
        return {
            column.name: [self._decode_cell(column.name, x) for x in column.texts or column.numbers]
            for column in table.columns
        }

    def decode_rows(self, table: session_pb2.Table) -> list[types.Values]:
        """Return the rows of a table, without their inactive variables."""
        columns = self.decode_columns(table)
        return [
            {name: value for name, value in zip(columns, row, strict=True) if value is not None}
            for row in zip(*columns.values(), strict=True)
        ]

    def decode_design_list(self, pages: Sequence[ListDesignsResponse]) -> types.DesignList:
        """Return one list from its pages. Each page holds the total counts."""
        designs = [design for page in pages for design in self._decode_design_page(page)]
        return types.DesignList(designs, pages[0].nondominated_count, pages[0].feasible_count)

    def decode_design(self, design: session_pb2.Design) -> types.Design:
        return types.Design(
            inputs=self.decode_values(design.inputs),
            outcomes=self._sort_by_spec(design.outcomes),
            details=self.decode_values(design.details),
            row=get_optional_field(design, "row"),
            ranges=self._decode_intervals(design.ranges),
            predicted=design.predicted,
            intervals=self._decode_intervals(design.intervals),
            run_count=design.run_count,
            predicted_objectives=list(design.predicted_objectives),
        )

    def decode_query(self, query: session_pb2.Query) -> types.Query:
        options = [self.decode_design(option) for option in query.options]
        return types.Query(query.id, options, self._decode_baseline(query), query.person)

    def decode_answer(self, answer: session_pb2.Answer) -> types.Answer:
        verdict, create_time = answer.verdict, answer.create_time.ToDatetime(UTC)
        ranking = list(verdict.ranking.order) or None
        best_index = ranking[0] if ranking else get_optional_field(verdict, "best")
        query = self.decode_query(answer.query)
        return types.Answer(
            query, best_index, create_time, ranking, verdict.same, verdict.skip, answer.added
        )

    def decode_menu(self, menu: session_pb2.Menu) -> types.Menu:
        sort = self._sort_by_spec
        return types.Menu(
            designs=map(self.decode_design, menu.designs),
            merits=[
                types.Merit(merit.chance_best, sort(merit.gives_up), sort(merit.satisfaction))
                for merit in menu.merits
            ],
            advice=decode_advice(menu.advice) if menu.designs else None,
            baseline=self._decode_baseline(menu),
            disagreements=[disagreement.text for disagreement in menu.disagreements],
            notes=list(menu.notes),
            answer_count=menu.answer_count,
            error_rate=get_optional_field(menu, "error_rate"),
            ranking_reason=menu.ranking_reason,
        )

    def decode_evaluation(self, run: evaluation_pb2.Evaluation) -> types.Evaluation:
        return types.Evaluation(
            id=run.id,
            state=run.State.Name(run.state).removeprefix("STATE_").lower(),
            inputs=self.decode_values(run.inputs),
            outputs=self.decode_values(run.outputs),
            failure=run.failure,
            imported=run.imported,
            outcomes=self._sort_by_spec(run.outcomes),
            excluded=run.excluded,
            exclusion_reason=run.exclusion_reason,
            notes=list(run.notes),
            metadata=decode_run_metadata(run.metadata) if run.metadata.ListFields() else None,
        )

    def decode_sensitivity_indices(
        self, indices: Mapping[str, SensitivityIndices]
    ) -> types.SensitivityIndices:
        result = types.SensitivityIndices()
        for objective_name, item in self._sort_by_spec(indices).items():
            effects = self._sort_by_spec(item.total_effects)
            result[objective_name] = {name: decode_estimate(x) for name, x in effects.items()}
        return result

    def decode_analysis(self, pages: Sequence[analysis_pb2.Analysis]) -> types.Analysis:
        """Return one analysis from its pages. Only the designs continue after the first page."""
        first = pages[0]
        return types.Analysis(
            designs=[self._decode_robust_design(item) for page in pages for item in page.designs],
            top_count=first.top_count,
            scenario_count=first.scenario_count,
            origin=self._sort_by_spec(first.origin),
            var_reference=self._sort_by_spec(first.var_reference),
            fronts=[self._decode_front(front) for front in first.fronts],
            notes=list(first.notes),
            study=message_to_dict(first.study) if first.HasField("study") else None,
            distance_objectives=list(first.distance_objectives),
        )

    def _decode_design_page(self, page: ListDesignsResponse) -> Iterator[types.Design]:
        row_numbers, predicted_names = page.designs.rows, list(page.predicted_objectives)
        for index, values in enumerate(self.decode_rows(page.designs)):
            outcomes = {name: float(values[name]) for name in self.objective_names}
            others = {
                name: value
                for name, value in values.items()
                if name not in outcomes and not is_missing(value)
            }
            inputs = {name: values[name] for name in self._variable_by_name if name in values}
            if not self._variable_by_name:
                inputs = others
            yield types.Design(
                inputs=inputs,
                outcomes=outcomes,
                details={name: value for name, value in others.items() if name not in inputs},
                row=row_numbers[index] if row_numbers else None,
                predicted=bool(predicted_names),
                predicted_objectives=predicted_names,
            )

    def _decode_cell(self, name: str, value: float | str) -> Any:
        variable = self._variable_by_name.get(name)
        if variable and variable.active_if:
            if isinstance(value, str):
                is_blank = not value and Value(string_value="") not in variable.choices
            else:
                is_blank = math.isnan(value)
            if is_blank:
                return None
        return self._cast_value(name, value)

    def _decode_front(self, front: analysis_pb2.ConditionalFront) -> types.ConditionalFront:
        designs = [self.decode_design(design) for design in front.designs]
        return types.ConditionalFront(self.decode_values(front.conditions), designs)

    def _decode_robust_design(self, message: analysis_pb2.RobustDesign) -> types.RobustDesign:
        return types.RobustDesign(
            inputs=self.decode_values(message.design.inputs),
            row=message.design.row or None,
            expected_utility=get_optional_field(message, "expected_utility"),
            utility_cvar=get_optional_field(message, "utility_cvar"),
            value_at_risk=[self._sort_by_spec(point.outcomes) for point in message.value_at_risk],
            model_interval=self._decode_bounds(message.model_interval),
            sampling_interval=self._decode_bounds(message.sampling_interval),
            **self._decode_measures(message.measures),
        )

    def _decode_measures(self, measures: analysis_pb2.Measures) -> dict[str, Any]:
        values = {name: getattr(measures, name) for name in MEASURE_NAMES}
        return {
            name: value if isinstance(value, float) else self._sort_by_spec(value)
            for name, value in values.items()
        }

    def _decode_bounds(self, bounds: analysis_pb2.Bounds) -> dict[str, tuple[Any, Any]]:
        if not bounds.HasField("low"):
            return {}
        low, high = self._decode_measures(bounds.low), self._decode_measures(bounds.high)
        return {name: (low[name], high[name]) for name in MEASURE_NAMES}

    def _decode_baseline(self, parent: session_pb2.Query | session_pb2.Menu) -> types.Design | None:
        return self.decode_design(parent.baseline) if parent.HasField("baseline") else None

    def _decode_intervals(self, intervals: Mapping[str, Any]) -> dict[str, tuple[float, float]]:
        return {name: (item.low, item.high) for name, item in self._sort_by_spec(intervals).items()}

    def _cast_value(self, name: str, value: float | str) -> Any:
        if name in self._type_by_name and not isinstance(value, str) and value.is_integer():
            return self._type_by_name[name](value)
        return value

    def _sort_by_spec(self, mapping: Mapping[str, Any]) -> dict[str, Any]:
        """Return a dict in the order of the spec, followed by unknown names alphabetically."""
        indices = self._index_by_name
        names = sorted(mapping, key=lambda name: (indices.get(name, len(indices)), name))
        return {name: mapping[name] for name in names}


def _infer_input_types(spec: Spec) -> dict[str, type]:
    """Return `int` or `bool` for each input that takes only such values."""
    type_by_name: dict[str, type] = {item.name: int for item in spec.variables if item.integer}
    inputs: list[Any] = [*spec.variables, *spec.uncertainties]
    for item in inputs:
        choices = item.choices or [
            scenario.values[item.name]
            for scenario in spec.scenarios
            if item.name in scenario.values
        ]
        if choices and all(choice.HasField("bool_value") for choice in choices):
            type_by_name[item.name] = bool
        elif choices and all(choice.number_value.is_integer() for choice in choices):
            type_by_name[item.name] = int
    return type_by_name
