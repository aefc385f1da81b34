"""Decoding the messages that do not depend on a session's spec."""

from datetime import UTC, datetime
from typing import Any

from steelyard import types
from steelyard.v1 import changes_pb2, evaluation_pb2, explanation_pb2, session_pb2


def decode_progress(progress: session_pb2.Progress) -> types.Progress:
    return types.Progress(
        finished=progress.finished,
        failed=progress.failed,
        open=progress.open,
        imported=progress.imported,
        budget=get_optional_field(progress, "budget"),
        last_failure=progress.last_failure,
        excluded=progress.excluded,
        queued_run_ids=list(progress.queued_run_ids),
        running_run_ids=list(progress.running_run_ids),
        abandoned_run_ids=list(progress.abandoned_run_ids),
        last_contact_time=_get_optional_time(progress, "last_contact_time"),
        notes=list(progress.notes),
    )


def decode_session_change(change: changes_pb2.SessionChange) -> types.SessionChange:
    answer_counts = change.kept_answer_count, change.dropped_answer_count
    run_counts = change.kept_run_count, change.dropped_run_count
    return types.SessionChange(*answer_counts, *run_counts, list(change.notes))


def decode_history_entry(entry: changes_pb2.HistoryEntry) -> types.HistoryEntry:
    return types.HistoryEntry(entry.time.ToDatetime(UTC), entry.description)


def decode_explanation(message: explanation_pb2.Explanation) -> types.Explanation:
    importance, curves, exchange_rates = {}, {}, {}
    for item in message.objectives:
        importance[item.name] = decode_estimate(item.importance)
        curves[item.name] = [(point.outcome, decode_estimate(point.value)) for point in item.curve]
        if item.HasField("exchange_rate"):
            exchange_rates[item.name] = decode_estimate(item.exchange_rate)
    query_ids, sentences = list(message.conflicting_query_ids), list(message.sentences)
    irrelevance = {item.name: item.irrelevance_probability for item in message.objectives}
    return types.Explanation(
        importance, curves, exchange_rates, message.currency, query_ids, sentences, irrelevance
    )


def decode_advice(advice: session_pb2.Advice) -> types.Advice:
    return types.Advice(
        expected_regret=advice.expected_regret,
        confidence=advice.confidence,
        enough=advice.enough,
        text=advice.text,
        has_signal=advice.has_signal,
        regret_from_preferences=get_optional_field(advice, "regret_from_preferences"),
        regret_from_runs=get_optional_field(advice, "regret_from_runs"),
    )


def decode_run_metadata(metadata: evaluation_pb2.RunMetadata) -> types.RunMetadata:
    duration = get_optional_field(metadata, "duration")
    return types.RunMetadata(
        start_time=_get_optional_time(metadata, "start_time"),
        duration_seconds=None if duration is None else duration.ToTimedelta().total_seconds(),
        host=metadata.host,
        output_directory=metadata.output_directory,
        model_tag=metadata.model_tag,
        attempt=metadata.attempt,
    )


def decode_estimate(estimate: explanation_pb2.Estimate) -> types.Estimate:
    return types.Estimate(estimate.value, estimate.low, estimate.high)


def get_optional_field(message: Any, field_name: str) -> Any:
    return getattr(message, field_name) if message.HasField(field_name) else None


def _get_optional_time(message: Any, field_name: str) -> datetime | None:
    timestamp = get_optional_field(message, field_name)
    return None if timestamp is None else timestamp.ToDatetime(UTC)
