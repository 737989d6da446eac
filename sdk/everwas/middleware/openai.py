"""`wrap_openai`: puts an exchange around an OpenAI client's `post`, which every chat completion goes through."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, cast, get_args

from pydantic import BaseModel

from everwas.client.calls import body
from everwas.client.clients import AsyncClient, Client
from everwas.errors import InvalidInput
from everwas.middleware.exchange import (
    CompactAfter,
    Exchange,
    Options,
    Resolver,
    without_thinking,
)
from everwas.middleware.replies import BodyReader, EventReader, Reader, Reply, read_completion
from everwas.models.sessions import CompactionOptions, PromptInput, Sends, SessionEvent

if TYPE_CHECKING:
    from openai import AsyncOpenAI, OpenAI

Post = Callable[..., Any]


_OpenAI = TypeVar("_OpenAI", bound="OpenAI | AsyncOpenAI")


def wrap_openai(
    client: _OpenAI,
    *,
    session: str | Resolver | None = None,
    scope: str | Resolver | None = None,
    url: str | None = None,
    key: str | None = None,
    timeout: float = 10,
    sends: Sends = "auto",
    compact_before: bool = True,
    compact_after: CompactAfter = "follow-up-only",
    recall: bool = False,
    recall_tokens: int | None = None,
    on_event: Callable[[SessionEvent], object] | None = None,
    on_error: Callable[[Exception], object] | None = None,
    **limits: Unpack[CompactionOptions],
) -> _OpenAI:
    """A copy of an OpenAI client whose chat completions are logged in a session, and compacted to fit.

    `session` and `scope` are names, or functions of the request's body. A call overrides them with
    `extra_body={"everwas": {"session": ..., "scope": ...}}`. A call with no session passes through.
    If Everwas fails, or is silent for `timeout` seconds, the call goes ahead unchanged and `on_error` is told.
    """
    budget = {"recall": recall, "recall_tokens": recall_tokens, **limits}
    options = Options(session, scope, sends, compact_before, compact_after, budget, on_event, on_error)
    _check_arguments(client, options, timeout)
    kind = AsyncClient if inspect.iscoroutinefunction(type(client).post) else Client
    # The class's own `copy`, so that wrapping a wrapped client replaces its options and logs nothing twice.
    return cast(_OpenAI, _attach(cast(Any, type(client)).copy(client), kind(url, key, timeout=timeout), options))


def _sync_post(send: Post, memory: Client, options: Options) -> Post:
    """Return a stand-in for a client's `post`, which every way of asking for a chat completion ends in."""

    def post(path: str, **call: Any) -> Any:
        exchange = _begin(options, path, call)
        if exchange:
            with options.reporting():
                messages = call["body"]["messages"]
                call["body"] = call["body"] | {"messages": without_thinking(messages)}
                call["body"]["messages"] = memory._run(exchange.before(messages))
        result = send(path, **call)
        if exchange:
            with options.reporting():
                if response := _unread_response(result):
                    _listen(response, _reader(call), memory, exchange)
                elif reply := _complete_reply(result, call):
                    memory._run(exchange.after(reply))
        return result

    return post


def _async_post(send: Post, memory: AsyncClient, options: Options) -> Post:
    async def post(path: str, **call: Any) -> Any:
        exchange = _begin(options, path, call)
        if exchange:
            with options.reporting():
                messages = call["body"]["messages"]
                call["body"] = call["body"] | {"messages": without_thinking(messages)}
                call["body"]["messages"] = await memory._run(exchange.before(messages))
        result = await send(path, **call)
        if exchange:
            with options.reporting():
                if response := _unread_response(result):
                    _listen_async(response, _reader(call), memory, exchange)
                elif reply := _complete_reply(result, call):
                    await memory._run(exchange.after(reply))
        return result

    return post


def _begin(options: Options, path: str, call: dict[str, Any]) -> Exchange | None:
    """Take the `everwas` option out of the call, whatever its route, and find the call's session."""
    extra = dict(call.get("options", {}).get("extra_json") or {})
    override = extra.pop("everwas", ...)
    if override is not ...:
        call["options"] = call["options"] | {"extra_json": extra}
    with options.reporting():
        if path != "/chat/completions":
            if override is not ...:
                raise InvalidInput(f"Only chat completions are kept in a session, and this call is to {path}.")
            return None
        exchange = options.exchange(call["body"] | extra, {} if override in (..., None) else override)
        if exchange and "messages" in extra:
            raise InvalidInput("`messages` in `extra_body` would replace the prompt. Pass them as `messages`.")
        if exchange and not isinstance(call["body"]["messages"], list):
            call["body"] = call["body"] | {"messages": list(call["body"]["messages"])}
        return exchange
    return None


def _response(result: Any) -> Any:
    """The HTTP response beneath a raw response or a stream."""
    return result.http_response if hasattr(result, "http_response") else result.response


def _unread_response(result: Any) -> Any:
    return None if isinstance(result, BaseModel) or _response(result).is_closed else _response(result)


def _reader(call: dict[str, Any]) -> Reader:
    return EventReader() if call.get("stream") else BodyReader()


def _complete_reply(result: Any, call: dict[str, Any]) -> Reply | None:
    if isinstance(result, BaseModel):
        return read_completion(result.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False))
    reader = _reader(call)
    pieces = [*_response(result).content.splitlines(keepends=True), b""]
    return next(filter(None, map(reader.feed, pieces)), None)


def _listen(response: Any, reader: Reader, memory: Client, exchange: Exchange) -> None:
    """Read along with the caller, who keeps the library's own stream.

    Every way of reading a response goes through `iter_bytes`. It is passed on a line at a time, so that
    text which arrived together with the end of the reply does not wait for Everwas.
    """
    source = response.iter_bytes

    def feed(piece: bytes) -> None:
        with exchange.options.reporting():
            if reply := reader.feed(piece):
                memory._run(exchange.after(reply))

    def iter_bytes(chunk_size: int | None = None) -> Iterator[bytes]:
        for block in source(chunk_size):
            for piece in block.splitlines(keepends=True):
                feed(piece)
                yield piece
        feed(b"")

    response.iter_bytes = iter_bytes


def _listen_async(response: Any, reader: Reader, memory: AsyncClient, exchange: Exchange) -> None:
    source = response.aiter_bytes

    async def feed(piece: bytes) -> None:
        with exchange.options.reporting():
            if reply := reader.feed(piece):
                await memory._run(exchange.after(reply))

    async def aiter_bytes(chunk_size: int | None = None) -> AsyncIterator[bytes]:
        async with aclosing(source(chunk_size)) as blocks:
            async for block in blocks:
                for piece in block.splitlines(keepends=True):
                    await feed(piece)
                    yield piece
        await feed(b"")

    response.aiter_bytes = aiter_bytes


def _check_arguments(client: object, options: Options, timeout: float) -> None:
    # Early releases bind `post` to their resources at once, so that replacing it would do nothing.
    if not all(hasattr(type(client), name) for name in ("chat", "copy", "post")):
        raise InvalidInput(
            f"A {type(client).__name__} cannot be wrapped. Give an OpenAI or AsyncOpenAI client of openai 2 or newer."
        )
    if options.compact_after not in get_args(CompactAfter):
        raise InvalidInput(f"`compact_after` is 'off', 'follow-up-only' or 'always', not {options.compact_after!r}.")
    if not timeout > 0:
        raise InvalidInput(f"`timeout` is a number of seconds above 0, not {timeout!r}.")
    for name in ("session", "scope", "on_event", "on_error"):
        if inspect.iscoroutinefunction(getattr(options, name)):
            raise InvalidInput(f"`{name}` is never awaited. Give a plain function.")
    body(PromptInput, sends=options.sends, compact=options.compact_before, **options.budget)


def _attach(client: Any, memory: Client | AsyncClient, options: Options) -> Any:
    """Change a fresh client in place. It keeps its class, so libraries that check for one accept it."""
    copy = client.copy
    close = client.close
    client.copy = client.with_options = lambda **changes: _attach(copy(**changes), memory, options)
    if isinstance(memory, Client):

        def close_both() -> None:
            memory.close()
            close()

        client.post = _sync_post(client.post, memory, options)
        client.close = close_both
    else:

        async def close_both_async() -> None:
            await memory.close()
            await close()

        client.post = _async_post(client.post, memory, options)
        client.close = close_both_async
    return client
