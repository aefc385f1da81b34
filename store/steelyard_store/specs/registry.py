"""The acquisition functions and surrogates that workers offer, and validation against them.

The store holds no list of names. Each worker publishes its engine's registry as an expiring blob,
and republishes it periodically. That restores the record after the store is flushed, and lets the
names of a retired version expire.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from hashlib import sha256

from steelyard.v1.spec_pb2 import Spec
from steelyard_store.backends.contract import Blob, Store
from steelyard_store.specs.validation import require_condition, require_known_names

# Used in place of a session id. No session can have it.
REGISTRY_NAMESPACE = "registry"
REGISTRY_REFRESH_SECONDS = 30
REGISTRY_TTL_SECONDS = 300


@dataclass(frozen=True)
class Requirements:
    """What a registry entry requires of a spec. `needs_utility` means a utility over objectives."""

    max_objective_count: int | None = None
    needs_utility: bool = False
    supports_uncertainty: bool = True


@dataclass(frozen=True)
class RegistryRecord:
    """The names of an engine's registries, each with its requirements."""

    acquisitions: Mapping[str, Requirements]
    surrogates: Mapping[str, Requirements]


def publish_registry(store: Store, record: RegistryRecord) -> None:
    """Store `record` for `REGISTRY_TTL_SECONDS`. Workers with equal records share one blob."""
    data = json.dumps(asdict(record), sort_keys=True).encode()
    blob_name = sha256(data).hexdigest()[:16]
    store.write_blobs(REGISTRY_NAMESPACE, {blob_name: Blob(data, REGISTRY_TTL_SECONDS)})


def load_registry(store: Store) -> RegistryRecord | None:
    """Return the union of the unexpired records, or None if no worker has published one.

    With the union, a new name is accepted as soon as one worker of a rolling upgrade offers it.
    """
    blob_names = store.list_blob_names(REGISTRY_NAMESPACE)
    blobs = (store.read_blob(REGISTRY_NAMESPACE, blob_name) for blob_name in blob_names)
    documents = [json.loads(data) for data in blobs if data is not None]
    if not documents:
        return None
    # A newer worker may publish further requirements, which only it can check.
    known_keys = {field.name for field in fields(Requirements)}

    def merge_entries(section: str) -> dict[str, Requirements]:
        return {
            name: Requirements(**{key: entry[key] for key in known_keys & entry.keys()})
            for document in documents
            for name, entry in document[section].items()
        }

    return RegistryRecord(merge_entries("acquisitions"), merge_entries("surrogates"))


def validate_registry_names(spec: Spec, record: RegistryRecord) -> None:
    """Require the acquisition function and surrogate of `spec` to be in `record`, and to apply."""
    for key, entries in (("acquisition", record.acquisitions), ("surrogate", record.surrogates)):
        field, name = f"simulator.{key}", getattr(spec.simulator, key)
        if not name:
            continue
        require_known_names([name], sorted(entries), key, field)
        unmet_requirement = _find_unmet_requirement(spec, entries[name])
        message = f'"{name}" {unmet_requirement}. Name another {key}, or omit the key'
        require_condition(unmet_requirement is None, field, message)


def _find_unmet_requirement(spec: Spec, requirements: Requirements) -> str | None:
    max_count = requirements.max_objective_count
    if max_count is not None and len(spec.objectives) > max_count:
        supported = "one objective" if max_count == 1 else f"at most {max_count} objectives"
        return f"supports {supported}, got {len(spec.objectives)}"
    if requirements.needs_utility and spec.preferences.utility_over == "decisions":
        return 'needs a utility over objectives, got preferences.utility_over "decisions"'
    if spec.uncertainties and not requirements.supports_uncertainty:
        return f"supports no uncertainties, got {len(spec.uncertainties)}"
    return None
