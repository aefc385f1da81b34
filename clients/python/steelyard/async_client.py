"""The SDK for asyncio. Each method runs that of `Client` or `Session` in a worker thread."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager
from contextvars import copy_context
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from steelyard import types
from steelyard.cancellation import cancellation_event
from steelyard.client import Client
from steelyard.grpc_connection import DEFAULT_RETRY_TIMEOUT
from steelyard.session import Session

Parameters = ParamSpec("Parameters")
ResultT = TypeVar("ResultT")
AsyncMethod = Callable[Concatenate[Any, Parameters], Coroutine[Any, Any, ResultT]]

# Calls mostly wait in long polls, so asyncio's default executor, sized by CPU count, is too small.
MAX_CONCURRENT_CALLS = 256


class _ThreadedWrapper:
    """Holds a blocking object, and the threads in which its methods run."""

    def __init__(self, wrapped: Any, executor: ThreadPoolExecutor) -> None:
        self._wrapped, self._executor = wrapped, executor

    async def _run_in_thread(self, function: Callable[[], ResultT]) -> ResultT:
        """If the task is cancelled, `function` stops at its next poll or retry."""
        context, is_cancelled = copy_context(), threading.Event()
        context.run(cancellation_event.set, is_cancelled)
        try:
            return await asyncio.wrap_future(self._executor.submit(context.run, function))
        except asyncio.CancelledError:
            is_cancelled.set()
            raise

    def _wrap_sessions(self, result: Any) -> Any:
        if type(result) is list:
            return [self._wrap_sessions(item) for item in result]
        if result is self._wrapped:
            return self
        return AsyncSession(result, self._executor) if isinstance(result, Session) else result


def _make_async(
    method: Callable[Concatenate[Any, Parameters], ResultT],
) -> AsyncMethod[Parameters, ResultT]:
    @wraps(method)
    async def call_method(self: _ThreadedWrapper, /, *args: Any, **kwargs: Any) -> Any:
        result = await self._run_in_thread(partial(method, self._wrapped, *args, **kwargs))
        return self._wrap_sessions(result)

    return call_method


def _make_async_factory(
    method: Callable[Concatenate[Any, Parameters], Session],
) -> AsyncMethod[Parameters, "AsyncSession"]:
    """Like `_make_async`, with the declared type of a method that returns a session."""
    return _make_async(method)  # type: ignore[arg-type]


class AsyncSession(_ThreadedWrapper):
    """A `Session` whose methods are coroutines. Its attributes and `as_person` need no `await`."""

    refresh = _make_async_factory(Session.refresh)
    progress = _make_async(Session.progress)
    delete = _make_async(Session.delete)

    next_query = _make_async(Session.next_query)
    submit_answer = _make_async(Session.submit_answer)
    add_comparison = _make_async(Session.add_comparison)
    undo = _make_async(Session.undo)
    answers = _make_async(Session.answers)
    get_menu = _make_async(Session.get_menu)
    explain = _make_async(Session.explain)
    predict_choice_probabilities = _make_async(Session.predict_choice_probabilities)

    update = _make_async(Session.update)
    update_spec = _make_async(Session.update_spec)
    replace_table = _make_async(Session.replace_table)
    list_history = _make_async(Session.list_history)

    run_simulator = _make_async(Session.run_simulator)
    export_runs = _make_async(Session.export_runs)
    lease_runs = _make_async(Session.lease_runs)
    renew_run = _make_async(Session.renew_run)
    report_run = _make_async(Session.report_run)

    evaluations = _make_async(Session.evaluations)
    import_runs = _make_async(Session.import_runs)
    confirm_menu = _make_async(Session.confirm_menu)
    enqueue_runs = _make_async(Session.enqueue_runs)
    cancel_runs = _make_async(Session.cancel_runs)
    retry_runs = _make_async(Session.retry_runs)
    exclude_runs = _make_async(Session.exclude_runs)
    include_runs = _make_async(Session.include_runs)
    correct_run = _make_async(Session.correct_run)

    list_designs = _make_async(Session.list_designs)
    predict_outcomes: AsyncMethod[..., Any] = _make_async(Session.predict_outcomes)
    compute_sensitivity_indices = _make_async(Session.compute_sensitivity_indices)
    robust_analysis = _make_async(Session.robust_analysis)
    cancel_operation = _make_async(Session.cancel_operation)

    def as_person(self, person: str) -> "AsyncSession":
        """See `Session.as_person`."""
        return AsyncSession(self._wrapped.as_person(person), self._executor)

    @asynccontextmanager
    async def simulating(
        self, simulate: types.SimulatorFunction, **options: Any
    ) -> AsyncIterator[Callable[[], Awaitable[types.Progress]]]:
        """See `Session.simulating`. It yields a coroutine function."""
        exit_stack = ExitStack()
        enter = partial(exit_stack.enter_context, self._wrapped.simulating(simulate, **options))
        # Shielded, so that a simulator that starts after a cancellation is still stopped.
        entering = asyncio.ensure_future(self._run_in_thread(enter))
        try:
            yield partial(self._run_in_thread, await asyncio.shield(entering))
        finally:
            await asyncio.wait([entering])
            await self._run_in_thread(exit_stack.close)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._wrapped, name)

    def __repr__(self) -> str:
        return f"<AsyncSession {self.id} {self.name!r}>"


class AsyncClient(_ThreadedWrapper):
    """A `Client` whose methods are coroutines, and whose sessions are `AsyncSession`s.

    Cancelling a task ends its call within one long poll. A change that was already sent may still
    take effect.
    """

    def __init__(
        self,
        address: str | None = None,
        token: str | None = None,
        *,
        patience: float = DEFAULT_RETRY_TIMEOUT,
        ca: types.FilePath | None = None,
    ) -> None:
        client = Client(address, token, patience=patience, ca=ca)
        super().__init__(client, ThreadPoolExecutor(MAX_CONCURRENT_CALLS, "steelyard"))

    create_session = _make_async_factory(Client.create_session)
    create_pymoo_session = _make_async_factory(Client.create_pymoo_session)
    fork_session = _make_async_factory(Client.fork_session)
    get_session = _make_async_factory(Client.get_session)
    import_session = _make_async_factory(Client.import_session)
    list_sessions: AsyncMethod[[], list[AsyncSession]] = _make_async(Client.list_sessions)  # type: ignore[arg-type]
    export_session = _make_async(Client.export_session)
    back_up = _make_async(Client.back_up)
    restore = _make_async(Client.restore)
    create_token = _make_async(Client.create_token)
    list_tokens = _make_async(Client.list_tokens)
    revoke_token = _make_async(Client.revoke_token)

    async def close(self) -> None:
        """See `Client.close`."""
        await asyncio.to_thread(self._wrapped.close)
        self._executor.shutdown(wait=False)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
