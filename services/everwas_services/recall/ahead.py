"""Lets a search wait for two things at once, where the second depends on the first but is easy to guess."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import Generic, TypeVar

A = TypeVar("A")
T = TypeVar("T")

_THREADS = ThreadPoolExecutor(8, thread_name_prefix="ahead")


class Ahead(Generic[A, T]):
    """A function that only reads. A wrong guess at its argument wastes work, and changes no result."""

    def __init__(self, function: Callable[[A], T]) -> None:
        self._function = function
        self._begun: tuple[A, Future[T]] | None = None

    def expect(self, argument: A) -> None:
        self._begun = argument, _THREADS.submit(copy_context().run, self._function, argument)

    def __call__(self, argument: A) -> T:
        if self._begun:
            expected, result = self._begun
            # One that still waits for a thread is quicker done here.
            if not result.cancel() and argument == expected:
                return result.result()
        return self._function(argument)
