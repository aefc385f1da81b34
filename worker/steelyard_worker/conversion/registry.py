"""Conversion of the engine's registries to the record that workers publish to the store."""

from dataclasses import asdict

from steelyard_engine.acquisition import list_acquisitions
from steelyard_engine.surrogate import list_surrogates
from steelyard_store.specs.registry import RegistryRecord, Requirements


def build_registry_record() -> RegistryRecord:
    """Return the names and requirements of this worker's acquisition functions and surrogates."""
    return RegistryRecord(
        acquisitions={
            name: Requirements(**asdict(requirements))
            for name, requirements in list_acquisitions().items()
        },
        surrogates=dict.fromkeys(list_surrogates(), Requirements()),
    )
