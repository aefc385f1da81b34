"""The stored names of job keys."""

import pytest

from steelyard_store.backends.contract import Job, UnsupportedFormatError
from steelyard_store.jobs import keys

STORED_JOBS = [
    (keys.InitialSearchKey(), "questions", "explore/"),
    (keys.NextQueryKey(""), "questions", "ask/"),
    (keys.NextQueryKey("R&D / Ada"), "questions", "ask/R&D / Ada"),
    (keys.PrefetchKey("Ada"), "ahead", "prepare/Ada"),
    (keys.CacheWarmupKey(), "ahead", "warm/"),
    (keys.MenuKey("", "a/b"), "questions", "menu//a/b"),
    (keys.MenuKey("worst_off", ""), "questions", "menu/worst_off/"),
    (keys.ExplanationKey("", 12, "a/b"), "questions", "explain//12/a/b"),
    (keys.ExplanationKey("mean", 0, ""), "questions", "explain/mean/0/"),
    (keys.ChoicePredictionKey("00ff"), "questions", "predict_choices/00ff"),
    (keys.OutcomePredictionKey("00ff"), "questions", "predict_outcomes/00ff"),
    (keys.SensitivityKey("00ff"), "heavy", "sensitivity/00ff"),
    (keys.ProposalKey(), "heavy", "propose/"),
    (keys.DesignListKey("3-1-7"), "questions", "designs/3-1-7"),
    (keys.AnalysisKey("00ff"), "heavy", "analyse/00ff"),
]


@pytest.mark.parametrize(("key", "queue", "name"), STORED_JOBS)
def test_job_key_round_trips_through_stored_name(key, queue, name):
    assert keys.create_job("session", key) == Job(queue, "session", name)
    assert keys.parse_job_key(name) == key


def test_explanation_job_of_format_1_is_parsed():
    assert keys.parse_job_key("explain/12/a/b") == keys.ExplanationKey("", 12, "a/b")


def test_every_job_kind_has_a_stored_name():
    assert {key.kind for key, _, _ in STORED_JOBS} == set(keys.JobKind)


def test_parse_job_key_rejects_unknown_kind():
    with pytest.raises(UnsupportedFormatError, match='job kind "refit"'):
        keys.parse_job_key("refit/")
