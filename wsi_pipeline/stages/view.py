"""`wsi view`: the workspace's slides and heatmaps, for a browser on this machine."""

import asyncio
import logging
import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from aiohttp import web

from ..cohort.workspace import DEFAULT_WORKSPACE, Workspace
from ..errors import UsageError
from ..review.server import application

log = logging.getLogger(__name__)


def view(
    output: str | Path = DEFAULT_WORKSPACE, *, port: int = 0, ready: Callable[[str], None]
) -> None:
    """Serve on loopback until interrupted. `ready` is given the address."""
    workspace, secret = Workspace(output), secrets.token_hex(8)
    workspace.require_slides()

    async def serve() -> None:
        runner = web.AppRunner(application(workspace, secret), access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
            log.info("Serving %s until Ctrl-C, at", workspace.path)
            ready(f"http://127.0.0.1:{runner.addresses[0][1]}/{secret}/")
            await asyncio.Event().wait()
        except OSError as error:
            raise UsageError(f"--port {port}: {error.strerror}. Choose another.") from error
        finally:
            await runner.cleanup()

    with suppress(KeyboardInterrupt):
        asyncio.run(serve())
