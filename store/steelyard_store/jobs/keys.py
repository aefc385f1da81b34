"""Typed keys of worker jobs, and their stored form `kind/field/field`.

A key only identifies the work. A worker reads its inputs from the session, so jobs are idempotent.
"""

from dataclasses import astuple, dataclass, fields
from enum import StrEnum
from typing import ClassVar, get_type_hints

from steelyard_store.backends.contract import Job, UnsupportedFormatError
from steelyard_store.jobs.queues import HEAVY_QUEUE, PREFETCH_QUEUE, QUESTIONS_QUEUE


class JobKind(StrEnum):
    """The values are stored in job names, and are metric labels."""

    INITIAL_SEARCH = "explore"
    NEXT_QUERY = "ask"
    PREFETCH = "prepare"
    CACHE_WARMUP = "warm"
    MENU = "menu"
    EXPLANATION = "explain"
    PROPOSAL = "propose"
    DESIGN_LIST = "designs"
    ANALYSIS = "analyse"
    CHOICE_PREDICTION = "predict_choices"
    OUTCOME_PREDICTION = "predict_outcomes"
    SENSITIVITY = "sensitivity"


@dataclass(frozen=True)
class JobKey:
    """The base of all keys. Fields are `str` or `int`, and only the last may contain a slash."""

    kind: ClassVar[JobKind]
    default_queue: ClassVar[str] = QUESTIONS_QUEUE


@dataclass(frozen=True)
class InitialSearchKey(JobKey):
    """Search for the initial archive of designs."""

    kind = JobKind.INITIAL_SEARCH


@dataclass(frozen=True)
class NextQueryKey(JobKey):
    """Select the next query for `person`."""

    kind = JobKind.NEXT_QUERY
    person: str


@dataclass(frozen=True)
class PrefetchKey(JobKey):
    """Select the queries that would follow the most likely answers of `person`."""

    kind = JobKind.PREFETCH
    default_queue = PREFETCH_QUEUE
    person: str


@dataclass(frozen=True)
class CacheWarmupKey(JobKey):
    """Load the archive into a worker's cache before a query needs it."""

    kind = JobKind.CACHE_WARMUP
    default_queue = PREFETCH_QUEUE


@dataclass(frozen=True)
class MenuKey(JobKey):
    """Compute the menu of `person`, or the joint menu by `aggregation`. The other is empty."""

    kind = JobKind.MENU
    aggregation: str
    person: str


@dataclass(frozen=True)
class ExplanationKey(JobKey):
    """Explain the utility of `person`, or the joint one by `aggregation`. The other is empty.

    Exchange rates are in the objective at `currency_index`.
    """

    kind = JobKind.EXPLANATION
    aggregation: str
    currency_index: int
    person: str


@dataclass(frozen=True)
class ProposalKey(JobKey):
    """Select the next runs of a slow simulator."""

    kind = JobKind.PROPOSAL
    default_queue = HEAVY_QUEUE


@dataclass(frozen=True)
class DesignListKey(JobKey):
    """Store the pages of ListDesigns for one version of the archive."""

    kind = JobKind.DESIGN_LIST
    archive_version: str


@dataclass(frozen=True)
class AnalysisKey(JobKey):
    """Run the robustness analysis whose options are stored under `operation_id`."""

    kind = JobKind.ANALYSIS
    default_queue = HEAVY_QUEUE
    operation_id: str


@dataclass(frozen=True)
class StoredRequestKey(JobKey):
    """The base of the jobs that compute the response to the request stored for them."""

    request_digest: str


@dataclass(frozen=True)
class ChoicePredictionKey(StoredRequestKey):
    """Respond to a PredictChoiceProbabilities request."""

    kind = JobKind.CHOICE_PREDICTION


@dataclass(frozen=True)
class OutcomePredictionKey(StoredRequestKey):
    """Respond to a PredictOutcomes request."""

    kind = JobKind.OUTCOME_PREDICTION


@dataclass(frozen=True)
class SensitivityKey(StoredRequestKey):
    """Respond to a ComputeSensitivityIndices request."""

    kind = JobKind.SENSITIVITY
    default_queue = HEAVY_QUEUE


_KEY_TYPES: dict[str, type[JobKey]] = {
    key_type.kind: key_type
    for key_type in (*JobKey.__subclasses__(), *StoredRequestKey.__subclasses__())
    if key_type is not StoredRequestKey
}


def format_job_key(key: JobKey) -> str:
    """Return the stored job name of `key`, such as "menu//Ada"."""
    return f"{key.kind}/{'/'.join(map(str, astuple(key)))}"


def parse_job_key(job_name: str) -> JobKey:
    """Return the key that `format_job_key` stores as `job_name`."""
    kind, _, encoded_fields = job_name.partition("/")
    if kind == JobKind.EXPLANATION and encoded_fields[:1].isdigit():
        encoded_fields = f"/{encoded_fields}"  # The names of format 1 lack the aggregation.
    if kind not in _KEY_TYPES:
        raise UnsupportedFormatError(
            f'This version of Steelyard does not know the job kind "{kind}". Upgrade Steelyard.'
        )
    key_type = _KEY_TYPES[kind]
    type_hints = get_type_hints(key_type)
    field_types = [type_hints[field.name] for field in fields(key_type)]
    texts = encoded_fields.split("/", len(field_types) - 1)
    return key_type(*(parse(text) for parse, text in zip(field_types, texts, strict=False)))


def create_job(session_id: str, key: JobKey, queue: str | None = None) -> Job:
    """Return the session's job for `key`, in `queue` or else in the key's default queue."""
    return Job(queue or key.default_queue, session_id, format_job_key(key))
