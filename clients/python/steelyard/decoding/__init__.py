"""Converting protobuf responses to the values of `steelyard.types`."""

from steelyard.decoding.decoder import MessageDecoder
from steelyard.decoding.messages import (
    decode_explanation,
    decode_history_entry,
    decode_progress,
    decode_session_change,
)

__all__ = [
    "MessageDecoder",
    "decode_explanation",
    "decode_history_entry",
    "decode_progress",
    "decode_session_change",
]
