"""Long polling and pagination over the `Connection` protocol, and the lookup of error classes."""

from copy import deepcopy

import pytest

from steelyard import errors
from steelyard.connection import poll_pages, poll_until_ready
from steelyard.v1.service_pb2 import ListDesignsRequest, ListDesignsResponse


class ScriptedConnection:
    """Returns the given responses in order, and records the requests."""

    def __init__(self, *responses):
        self.responses, self.requests = iter(responses), []

    def call_rpc(self, method_name, request, max_retry_seconds=None):
        self.requests.append(deepcopy(request))
        return ListDesignsResponse(**next(self.responses))


def test_poll_pages_skips_pending_responses_and_follows_page_tokens():
    connection = ScriptedConnection(
        {"pending": "Searching."},
        {"total_count": 1, "next_page_token": "second"},
        {"total_count": 2, "next_page_token": "third"},
        {"total_count": 3},
    )
    pages = poll_pages(connection, "ListDesigns", ListDesignsRequest(), timeout=None)
    assert [page.total_count for page in pages] == [1, 2, 3]
    assert [request.page_token for request in connection.requests] == ["", "", "second", "third"]


def test_poll_timeout_reports_pending_status():
    connection = ScriptedConnection({"pending": "Searching."})
    with pytest.raises(errors.DeadlineExceededError, match=r"within 0 s\. Searching"):
        poll_until_ready(connection, "ListDesigns", ListDesignsRequest(), timeout=0)


def test_subclass_with_inherited_reason_does_not_replace_its_parent():
    class MissingFileError(errors.NotFoundError):
        pass

    assert errors.get_error_class(MissingFileError.reason) is errors.NotFoundError
    assert errors.get_error_class("NO_WORKER") is errors.NoWorkerError
    assert errors.get_error_class("UNKNOWN_REASON") is errors.Error
