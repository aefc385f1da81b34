"""The files of the example, which `steelyard.integrations.building_energy` simulates."""

from pathlib import Path

EXAMPLE_DIRECTORY = Path(__file__).parent
SPEC_PATH = EXAMPLE_DIRECTORY / "spec.yaml"
MODEL_PATH = EXAMPLE_DIRECTORY / "model.yaml"
