"""Steelyard's Python SDK. The entry points are `Client` and `start_embedded_service`.

The public names are imported lazily (PEP 562), so that the command line starts without gRPC.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from steelyard.errors import Error

if TYPE_CHECKING:
    from steelyard.async_client import AsyncClient, AsyncSession
    from steelyard.client import Client
    from steelyard.embedded import start_embedded_service
    from steelyard.notebook import ask_questions
    from steelyard.session import Session
    from steelyard.types import (
        Analysis,
        Answer,
        Design,
        Evaluation,
        Explanation,
        LeasedRun,
        Menu,
        Progress,
        Query,
        RobustDesign,
        RunMetadata,
        SessionChange,
    )

__all__ = [
    "Analysis",
    "Answer",
    "AsyncClient",
    "AsyncSession",
    "Client",
    "Design",
    "Error",
    "Evaluation",
    "Explanation",
    "LeasedRun",
    "Menu",
    "Progress",
    "Query",
    "RobustDesign",
    "RunMetadata",
    "Session",
    "SessionChange",
    "ask_questions",
    "start_embedded_service",
]

# The other public names are in `steelyard.types`.
_MODULE_BY_NAME = {
    "AsyncClient": "async_client",
    "AsyncSession": "async_client",
    "Client": "client",
    "Session": "session",
    "ask_questions": "notebook",
    "start_embedded_service": "embedded",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'steelyard' has no attribute {name!r}")
    return getattr(import_module(f"steelyard.{_MODULE_BY_NAME.get(name, 'types')}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
