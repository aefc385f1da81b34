"""Parsing of requests, with limits on their nesting depth and number of submessages."""

from collections.abc import Callable, Collection, Iterator

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from steelyard.errors import InvalidArgumentError

# Far below protobuf's own limit of 100, because a stored request must still parse inside an event.
MAX_NESTING_DEPTH = 16
MAX_SUBMESSAGES = 250_000

# A message, its serialization, or a function that reads it from the network.
RawRequest = Message | bytes | Callable[[], Message]


def parse_request(method: MethodDescriptor, raw_request: RawRequest) -> Message:
    """Return the request message without unknown fields, or raise `InvalidArgumentError`."""
    if isinstance(raw_request, bytes):
        request = _deserialize_request(method, raw_request)
    elif isinstance(raw_request, Message):
        request = raw_request
    else:
        request = raw_request()
    request.DiscardUnknownFields()
    _check_structure_limits(request)
    return request


def _deserialize_request(method: MethodDescriptor, data: bytes) -> Message:
    try:
        return GetMessageClass(method.input_type).FromString(data)
    except DecodeError:
        raise InvalidArgumentError(
            f"The request is not a valid {method.input_type.name}, or is nested too deeply."
        ) from None


def _check_structure_limits(request: Message) -> None:
    """Traverse the message breadth first, and stop at the first limit that it exceeds."""
    current_level = [request]
    submessage_count = 0
    for _ in range(MAX_NESTING_DEPTH):
        next_level: list[Message] = []
        for message in current_level:
            for submessages in _iterate_message_fields(message):
                submessage_count += len(submessages)
                if submessage_count > MAX_SUBMESSAGES:
                    raise InvalidArgumentError(
                        f"The request has more than {MAX_SUBMESSAGES:,} submessages."
                    )
                next_level.extend(submessages)
        if not next_level:
            return
        current_level = next_level
    raise InvalidArgumentError(f"The request is nested more than {MAX_NESTING_DEPTH} levels deep.")


def _iterate_message_fields(message: Message) -> Iterator[Collection[Message]]:
    """Yield the submessages of each populated field that holds messages."""
    for field, value in message.ListFields():
        if field.message_type is None:
            continue
        if not field.message_type.GetOptions().map_entry:
            yield value if field.is_repeated else [value]
        elif field.message_type.fields_by_name["value"].message_type:
            yield value.values()
