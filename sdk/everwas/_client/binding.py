"""Decorators that make one generator a plain method on `Client` and a coroutine on `AsyncClient`."""

import inspect
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import update_wrapper
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar, overload

from everwas._client.calls import Pages, Steps, T

P = ParamSpec("P")
_R = TypeVar("_R")


class Blocking(Protocol):
    def _run(self, steps: Steps[_R]) -> _R: ...


class Awaiting(Protocol):
    async def _run(self, steps: Steps[_R]) -> _R: ...
    async def close(self) -> None: ...


class _Twins:
    """Holds both forms of a method, and hands each client its own."""

    def __init__(self, written: Callable[..., Any], plain: Callable[..., Any], awaited: Callable[..., Any]):
        signature = inspect.signature(written).replace(return_annotation=inspect.Signature.empty)
        self._forms = [update_wrapper(form, written) for form in (plain, awaited)]
        for form in self._forms:
            form.__dict__["__signature__"] = signature

    def _bind(self, client: object, owner: type | None) -> Any:
        form = self._forms[inspect.iscoroutinefunction(getattr(owner or type(client), "_run", None))]
        return form if client is None else MethodType(form, client)


class action(_Twins, Generic[P, T]):
    """A method with one result."""

    def __init__(self, written: Callable[Concatenate[Any, P], Steps[T]]) -> None:
        def plain(client: Blocking, /, *args: P.args, **kwargs: P.kwargs) -> T:
            return client._run(written(client, *args, **kwargs))

        async def awaited(client: Awaiting, /, *args: P.args, **kwargs: P.kwargs) -> T:
            return await client._run(written(client, *args, **kwargs))

        super().__init__(written, plain, awaited)

    @overload
    def __get__(self, client: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, client: Awaiting, owner: type | None = None) -> Callable[P, Coroutine[Any, Any, T]]: ...
    @overload
    def __get__(self, client: Blocking, owner: type | None = None) -> Callable[P, T]: ...
    def __get__(self, client: object, owner: type | None = None) -> Any:
        return self._bind(client, owner)


class listing(_Twins, Generic[P, T]):
    """A method that gives an iterator, which fetches each page when it is reached."""

    def __init__(self, written: Callable[Concatenate[Any, P], Pages[T]]) -> None:
        def plain(client: Blocking, /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
            pages, cursor = written(client, *args, **kwargs), None
            while True:
                items, cursor = client._run(pages.page(cursor))
                yield from items
                if cursor is None:
                    return

        async def awaited(client: Awaiting, /, *args: P.args, **kwargs: P.kwargs) -> AsyncIterator[T]:
            pages, cursor = written(client, *args, **kwargs), None
            while True:
                items, cursor = await client._run(pages.page(cursor))
                for item in items:
                    yield item
                if cursor is None:
                    return

        super().__init__(written, plain, awaited)

    @overload
    def __get__(self, client: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, client: Awaiting, owner: type | None = None) -> Callable[P, AsyncIterator[T]]: ...
    @overload
    def __get__(self, client: Blocking, owner: type | None = None) -> Callable[P, Iterator[T]]: ...
    def __get__(self, client: object, owner: type | None = None) -> Any:
        return self._bind(client, owner)
