"""Bodies that are too large to hold in memory. They wait in the data folder, in a file with no name."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, BinaryIO

from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from everwas.errors import Unavailable
from everwas.models.maintenance import JSON_LINES
from everwas_services.limits import need_room
from everwas_services.wiring import Services

TAKES_A_FILE: dict[str, Any] = {
    "requestBody": {"required": True, "content": {JSON_LINES: {"schema": {"type": "string", "format": "binary"}}}}
}


@asynccontextmanager
async def received(request: Request, services: Services) -> AsyncIterator[BinaryIO]:
    def keep(part: bytes) -> None:
        need_room(services.data)
        file.write(part)

    declared, most = request.headers.get("content-length", ""), services.largest_import
    too_large = HTTPException(413, f"The file is over EVERWAS_MAX_IMPORT_BYTES, {most:,}. Export one scope at a time.")
    if declared.isdecimal() and int(declared) > most:
        raise too_large
    with tempfile.TemporaryFile(dir=services.data) as file:
        try:
            async for part in request.stream():
                if file.tell() + len(part) > most:
                    raise too_large
                await run_in_threadpool(keep, part)
        except ClientDisconnect:
            raise HTTPException(400, "The file did not arrive whole. Nothing was changed.") from None
        except OSError as error:
            raise Unavailable(f"The service cannot hold the file ({error.strerror}). Nothing was changed.") from error
        yield file
