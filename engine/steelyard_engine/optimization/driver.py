"""Drivers for generators that yield requests and receive responses (ask and tell)."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

from torch import Tensor

from steelyard_engine.designs import Results

T = TypeVar("T")
Request = TypeVar("Request")
Response = TypeVar("Response")
InnerRequest = TypeVar("InnerRequest")
InnerResponse = TypeVar("InnerResponse")

Search: TypeAlias = Generator[Tensor, Results, T]
"""Yields batches of inputs (n, d), receives their results, and returns a T."""


@dataclass(frozen=True)
class Completed(Generic[T]):
    """The return value of a generator that has finished."""

    value: T


def advance_generator(
    generator: Generator[Request, Response, T], response: Response | None = None
) -> Request | Completed[T]:
    """Send `response` (None on the first call), and return the next request or the final value."""
    try:
        return next(generator) if response is None else generator.send(response)
    except StopIteration as stop:
        return Completed(stop.value)


def drive(search: Generator[Request, Response, T], evaluate: Callable[[Request], Response]) -> T:
    """Run `search` to completion, answering each request with `evaluate`, and return its value."""
    request = advance_generator(search)
    while not isinstance(request, Completed):
        request = advance_generator(search, evaluate(request))
    return request.value


def drive_nested(
    search: Generator[Request, Response, T],
    evaluate: Callable[[Request], Generator[InnerRequest, InnerResponse, Response]],
) -> Generator[InnerRequest, InnerResponse, T]:
    """Like `drive`, but `evaluate` is itself a generator, whose requests go to the caller."""
    request = advance_generator(search)
    while not isinstance(request, Completed):
        response = yield from evaluate(request)
        request = advance_generator(search, response)
    return request.value
