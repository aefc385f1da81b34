"""The job that lists the archive, for plots and exports."""

import numpy as np
import torch
from torch import Tensor

from steelyard.run_files import RAW_OUTPUT_SUFFIX
from steelyard.v1.service_pb2 import ListDesignsResponse
from steelyard_engine.pareto.dominance import is_pareto_optimal
from steelyard_store.columns import Array, Arrays, arrays_to_table
from steelyard_store.jobs.keys import DesignListKey
from steelyard_worker.context import JobContext
from steelyard_worker.conversion.summaries import get_mean_outputs
from steelyard_worker.jobs.pagination import commit_pages, has_stored_pages
from steelyard_worker.sources.archive import Archive
from steelyard_worker.sources.registry import create_design_source

MAX_PAGE_ROWS = 5_000
MAX_PAGE_CELLS = 250_000


def list_designs(context: JobContext, key: DesignListKey) -> None:
    """Store the inputs, outcomes and outputs of every design that has not failed."""
    if has_stored_pages(context):
        return
    source = create_design_source(context)
    archive = source.load_archive()
    nondominated_indices = _find_nondominated_designs(archive)
    design_indices = _sort_designs(archive, nondominated_indices)
    counts = ListDesignsResponse(
        total_count=len(design_indices),
        nondominated_count=len(nondominated_indices),
        feasible_count=len(archive.feasible_indices),
        predicted_objectives=archive.predicted_objectives,
    )
    columns, row_numbers = source.get_input_columns() if len(design_indices) else ({}, None)
    if len(design_indices):
        columns = _add_result_columns(archive, columns)

    page_size = min(MAX_PAGE_ROWS, MAX_PAGE_CELLS // max(len(columns), 1))
    pages = []
    for indices in np.split(design_indices, range(page_size, len(design_indices), page_size)):
        table = arrays_to_table({name: values[indices] for name, values in columns.items()})
        if row_numbers is not None:
            table.rows.extend(row_numbers[indices].tolist())
        pages.append(ListDesignsResponse(designs=table))
        pages[-1].MergeFrom(counts)
    commit_pages(context, pages, token_prefix=f"{key.archive_version}/")


def _add_result_columns(archive: Archive, input_columns: Arrays) -> Arrays:
    """Return `input_columns`, then the objectives, then the outputs that are not objectives."""
    encoder, designs = archive.encoder, archive.designs
    compiled_spec = encoder.compiled_spec
    outcomes = dict(zip(compiled_spec.objective_names, designs.outcomes.numpy().T, strict=False))
    outputs = encoder.output_encoder.decode_columns(get_mean_outputs(encoder, designs))
    columns = {name: x for name, x in input_columns.items() if name not in outcomes} | outcomes
    for name, values in (input_columns | outputs).items():
        is_shadowed = name in compiled_spec.formulas and name in compiled_spec.output_names
        columns.setdefault(name + RAW_OUTPUT_SUFFIX if is_shadowed else name, values)
    return columns


def _find_nondominated_designs(archive: Archive) -> Tensor:
    """Return the indices (k,) of the feasible designs that none dominates, tied ones included."""
    indices, problem = archive.feasible_indices.cpu(), archive.encoder.problem
    if not len(indices):
        return indices
    features = problem.features(archive.designs[indices])
    distinct_features, group_indices = np.unique(features.numpy(), axis=0, return_inverse=True)
    is_optimal = is_pareto_optimal(torch.from_numpy(distinct_features), problem.feature_objectives)
    return indices[is_optimal[group_indices.ravel()]]


def _sort_designs(archive: Archive, nondominated_indices: Tensor) -> Array:
    """Return the indices of the non-dominated, the other feasible and the infeasible designs.

    Each group is shuffled, so that a client that reads only one page gets a uniform sample.
    """
    designs = archive.designs
    group_ranks = torch.where(designs.feasible, 1, 2)
    group_ranks[nondominated_indices] = 0
    generator = torch.Generator().manual_seed(archive.encoder.spec.seed)
    indices = torch.randperm(len(designs), generator=generator)
    indices = indices[~designs.failed[indices]]
    return indices[group_ranks[indices].argsort(stable=True)].numpy()
