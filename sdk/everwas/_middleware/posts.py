"""Stand-ins for an OpenAI client's `post`, which every way of asking for a chat completion ends in."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from typing import Any

from pydantic import BaseModel

from everwas._client.clients import AsyncClient, Client
from everwas._errors import InvalidInput
from everwas._middleware.exchange import Exchange, Options, without_thinking
from everwas._middleware.replies import BodyReader, EventReader, Reader, Reply, of_completion

Post = Callable[..., Any]


def blocking(send: Post, memory: Client, options: Options) -> Post:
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
                if response := _unread(result):
                    _listen(response, _reader(call), memory, exchange)
                elif reply := _whole(result, call):
                    memory._run(exchange.after(reply))
        return result

    return post


def awaiting(send: Post, memory: AsyncClient, options: Options) -> Post:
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
                if response := _unread(result):
                    _listen_async(response, _reader(call), memory, exchange)
                elif reply := _whole(result, call):
                    await memory._run(exchange.after(reply))
        return result

    return post


def _begin(options: Options, path: str, call: dict[str, Any]) -> Exchange | None:
    """Take the `everwas` option out of the call, whatever its route, and find the call's session."""
    extra = dict(call.get("options", {}).get("extra_json") or {})
    given = extra.pop("everwas", ...)
    if given is not ...:
        call["options"] = call["options"] | {"extra_json": extra}
    with options.reporting():
        if path != "/chat/completions":
            if given is not ...:
                raise InvalidInput(f"Only chat completions are kept in a session, and this call is to {path}.")
            return None
        exchange = options.exchange(call["body"] | extra, {} if given in (..., None) else given)
        if exchange and "messages" in extra:
            raise InvalidInput("`messages` in `extra_body` would replace the prompt. Pass them as `messages`.")
        if exchange and not isinstance(call["body"]["messages"], list):
            call["body"] = call["body"] | {"messages": list(call["body"]["messages"])}
        return exchange
    return None


def _response(result: Any) -> Any:
    """The HTTP response beneath a raw response or a stream."""
    return result.http_response if hasattr(result, "http_response") else result.response


def _unread(result: Any) -> Any:
    return None if isinstance(result, BaseModel) or _response(result).is_closed else _response(result)


def _reader(call: dict[str, Any]) -> Reader:
    return EventReader() if call.get("stream") else BodyReader()


def _whole(result: Any, call: dict[str, Any]) -> Reply | None:
    if isinstance(result, BaseModel):
        return of_completion(result.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False))
    reader, pieces = _reader(call), [*_response(result).content.splitlines(keepends=True), b""]
    return next(filter(None, map(reader.feed, pieces)), None)


def _listen(response: Any, reader: Reader, memory: Client, exchange: Exchange) -> None:
    """Read along with the caller, who keeps the library's own stream.

    Every way of reading a response goes through `iter_bytes`. It is passed on a line at a time, so that
    text which arrived together with the end of the reply does not wait for Everwas.
    """
    source = response.iter_bytes

    def hear(piece: bytes) -> None:
        with exchange.options.reporting():
            if reply := reader.feed(piece):
                memory._run(exchange.after(reply))

    def iter_bytes(chunk_size: int | None = None) -> Iterator[bytes]:
        for block in source(chunk_size):
            for piece in block.splitlines(keepends=True):
                hear(piece)
                yield piece
        hear(b"")

    response.iter_bytes = iter_bytes


def _listen_async(response: Any, reader: Reader, memory: AsyncClient, exchange: Exchange) -> None:
    source = response.aiter_bytes

    async def hear(piece: bytes) -> None:
        with exchange.options.reporting():
            if reply := reader.feed(piece):
                await memory._run(exchange.after(reply))

    async def aiter_bytes(chunk_size: int | None = None) -> AsyncIterator[bytes]:
        async with aclosing(source(chunk_size)) as blocks:
            async for block in blocks:
                for piece in block.splitlines(keepends=True):
                    await hear(piece)
                    yield piece
        await hear(b"")

    response.aiter_bytes = aiter_bytes
