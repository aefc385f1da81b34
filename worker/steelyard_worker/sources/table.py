"""The design source of a session with a table."""

from collections.abc import Sequence

import torch
from torch import Tensor

from steelyard.errors import NotFoundError
from steelyard.v1.analysis_pb2 import AnalysisOptions
from steelyard.v1.session_pb2 import Design, Table
from steelyard_engine.advice import ScenarioOutcomes
from steelyard_engine.designs import Designs
from steelyard_engine.numerics.devices import select_device
from steelyard_store.columns import Array, Arrays, column_to_array, is_text
from steelyard_store.jobs.blobs import TABLE_BLOB_NAME
from steelyard_store.specs.bound_table import BoundTable
from steelyard_worker.conversion import summaries
from steelyard_worker.sources.analysis_grid import AnalysisGrid, encode_conditions
from steelyard_worker.sources.archive import Archive
from steelyard_worker.sources.base import DesignSource
from steelyard_worker.sources.table_dataset import TableDataset
from steelyard_worker.sources.table_verification import verify_table_designs

# The number of (design, scenario) pairs that are summarized at once, which bounds memory use.
BLOCK_SIZE = 2**20


class TableSource(DesignSource[Archive]):
    """The designs are the rows of the table that lie within the bounds of the spec."""

    def build_archive(self) -> Archive:
        """Summarize the rows. The baseline row may lie outside the bounds."""
        dataset = self._load_dataset()
        encoder, table, table_indices = dataset.encoder, dataset.table, dataset.in_bounds_indices
        device = select_device(
            self.context.device, len(table_indices) * len(encoder.spec.objectives)
        )
        scenarios, weights = dataset.get_scenarios(summaries.SUMMARY_SCENARIO_COUNT)

        def summarize_designs(indices: Tensor) -> Designs:
            results = dataset.compute_outcomes(indices, scenarios)
            inputs, no_outputs = dataset.encode_inputs(indices), results[0][..., :0]
            return summaries.summarize_scenarios(encoder, inputs, results, no_outputs, weights)

        def compute_outcomes(indices: Tensor) -> Tensor:
            return dataset.compute_outcomes(table_indices[indices.cpu()], scenarios)[0].to(device)

        def build_annotations(indices: Sequence[int]) -> list[Design]:
            return [table.build_design(int(table_indices[index])) for index in indices]

        baseline = None
        if table.baseline_index is not None:
            summary = summarize_designs(torch.tensor([table.baseline_index]))
            baseline = summaries.build_design_message(encoder, summary, 0)
            baseline.MergeFrom(table.build_design(table.baseline_index))
        scenario_outcomes = None
        if len(weights) > 1:
            scenario_outcomes = ScenarioOutcomes(compute_outcomes, weights.to(device))
        blocks = table_indices.split(max(1, BLOCK_SIZE // len(weights)))
        designs = verify_table_designs(
            dataset, sum(map(summarize_designs, blocks), Designs.empty())
        )
        return Archive(encoder, device, designs, baseline, scenario_outcomes, build_annotations)

    def build_analysis_grid(self, options: AnalysisOptions) -> AnalysisGrid:
        """Evaluate every row, whatever `options.design_count` is."""
        dataset = self._load_dataset()
        encoder, table_indices = dataset.encoder, dataset.in_bounds_indices
        scenarios, weights = dataset.get_scenarios(options.scenario_count)
        conditional_results = []
        sampled_conditions = encode_conditions(encoder, options)
        for conditions, sampled_values in zip(options.conditions, sampled_conditions, strict=True):
            column = dataset.find_scenario_index(conditions.values)
            outcomes, violation = dataset.compute_outcomes(table_indices, sampled_values[None])
            conditional_results.append((outcomes[:, column], violation[:, column]))
        return AnalysisGrid(
            encoder,
            *dataset.compute_outcomes(table_indices, scenarios),
            weights,
            conditional_results,
            lambda index: dataset.table.build_design(int(table_indices[index])),
        )

    def get_input_columns(self) -> tuple[Arrays, Array | None]:
        """Return every column but the objectives, and the row numbers in the uploaded file."""
        dataset = self._load_dataset()
        table, design_indices = dataset.table, dataset.in_bounds_indices.numpy()
        compiled_spec, row_indices = table.compiled_spec, table.first_row_indices[design_indices]
        input_columns, detail_columns = table.get_design_columns()
        columns = input_columns | detail_columns
        arrays = {name: column_to_array(column)[row_indices] for name, column in columns.items()}
        measured_names = set(compiled_spec.objective_names) - compiled_spec.formulas.keys()
        for name in compiled_spec.output_names:
            if name not in measured_names and table.columns[name].name not in columns:
                values = table.values[name][design_indices]
                arrays[name] = values[:, 0] if is_text(values) else values @ table.scenario_weights
        return arrays, table.row_numbers[row_indices]

    def _load_dataset(self) -> TableDataset:
        state = self.context.state

        def read_dataset() -> TableDataset:
            table = self.context.journal.read_message(state.id, TABLE_BLOB_NAME, Table)
            if table is None:
                raise NotFoundError(f"Session {state.id} has no table.")
            bound_table = BoundTable(state.spec, table)
            summary = state.table_summary
            if summary and summary.set_aside_count < len(bound_table.skip_reasons):
                # The summary predates row screening. No row is set aside without being listed.
                bound_table = BoundTable(state.spec, table, screen_rows=False)
            return TableDataset(bound_table)

        return self.context.get_or_build("table_dataset", state.spec_revision, read_dataset)
