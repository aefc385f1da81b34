"""Generate the table of `steelyard demo`: python -m examples.building.table FILE"""

import csv
import sys
from pathlib import Path

import numpy as np

from examples.building.simulator import MODEL_PATH, SPEC_PATH
from steelyard.integrations.building_energy import BuildingSimulator
from steelyard.specs import read_spec
from steelyard.types import Values
from steelyard.v1.spec_pb2 import Objective, Variable
from steelyard_store.specs.compiled import CompiledSpec
from steelyard_worker.conversion.spec import SpecEncoder

DESIGN_COUNT = 216
TYPICAL_SCENARIO = {"weather": "denver", "occupants": 3, "conductivity": 0.036, "price": 0.2}


def compute_outcomes(compiled_spec: CompiledSpec, values: Values) -> tuple[dict[str, float], bool]:
    """Return the outcomes of one run from its inputs and outputs, and whether it is feasible."""
    arrays = {name: np.asarray(value) for name, value in values.items()}
    outcomes, violation = compiled_spec.compute_outcomes(arrays)
    outcomes_by_name = dict(zip(compiled_spec.objective_names, outcomes.tolist(), strict=True))
    return outcomes_by_name, bool(violation == 0)


def write_table(path: Path) -> None:
    """Simulate a space-filling sample in the typical scenario, and write the feasible designs."""
    spec, simulator = read_spec(SPEC_PATH), BuildingSimulator.load(MODEL_PATH)
    encoder = SpecEncoder(CompiledSpec.from_spec(spec))
    designs = encoder.space.sample_designs(DESIGN_COUNT, spec.seed)
    columns = encoder.variable_encoder.decode_columns(designs)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_format_header, [*spec.variables, *spec.objectives]))
        for row in zip(*(column.tolist() for column in columns.values()), strict=True):
            inputs = dict(zip(columns, row, strict=True)) | TYPICAL_SCENARIO
            values = inputs | simulator(inputs)
            outcomes, is_feasible = compute_outcomes(encoder.compiled_spec, values)
            if is_feasible:
                cells = [cell if isinstance(cell, str) else f"{cell:g}" for cell in row]
                writer.writerow([*cells, *map(round, outcomes.values())])


def _format_header(column: Variable | Objective) -> str:
    return column.name.replace("_", " ") + (f" [{column.unit}]" if column.unit else "")


if __name__ == "__main__":
    write_table(Path(sys.argv[1]))
