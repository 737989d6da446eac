"""Packages from conda-forge, through rattler."""

import asyncio
import re
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, Literal

import rattler
from rattler.package_streaming import download_and_extract

from everwas_services.local.downloads import FetchFailed

_CHANNELS = ["conda-forge"]


def install(spec: str, scratch: Path, *, destination: Path) -> Path:
    """Install a package and its dependencies under `scratch`, fit to be renamed to `destination`."""

    async def steps() -> None:
        client = rattler.Client.default_client()
        records = await rattler.solve(
            _CHANNELS,
            [spec],
            gateway=rattler.Gateway(scratch / "index", client=client),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records,
            scratch / "prefix",
            alternative_target_prefix=destination,
            cache_dir=scratch / "packages",
            client=client,
            execute_link_scripts=False,
            show_progress=False,
        )

    _run(steps())
    return scratch / "prefix"


def unpack(spec: str, scratch: Path, *, platform: Literal["noarch", "linux-64"] = "noarch") -> Path:
    """Unpack the newest match under `scratch`, without its dependencies."""

    async def steps() -> None:
        client = rattler.Client.default_client()
        gateway = rattler.Gateway(scratch / "index", client=client)
        found = await gateway.query(_CHANNELS, [platform], [spec], recursive=False)
        records = [record for source in found for record in source]
        if not records:
            raise FetchFailed(f"conda-forge has no {spec}")
        newest = max(records, key=lambda record: (record.version, record.build_number))
        await download_and_extract(client, newest.url, scratch / "package", newest.sha256)

    _run(steps())
    return scratch / "package"


def _run(steps: Coroutine[Any, Any, None]) -> None:
    try:
        asyncio.run(steps)
    except FetchFailed:
        raise
    except Exception as error:  # rattler's errors share no base class
        lines = str(error).strip().splitlines() or [type(error).__name__]
        raise FetchFailed(re.sub(r"^\s*(\d+:|Caused by:)?\s*", "", lines[-1])[:200]) from error
