"""The viewer's server. Requests name slides and models, and never files."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from aiohttp import web
from xstatic.pkg import leaflet

from ..cohort.workspace import Workspace
from ..errors import WsiError
from .tiles import Zoomable

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

_PAGES = Path(__file__).with_name("pages")
_FILES = {
    "": _PAGES / "viewer.html",
    **{name: _PAGES / name for name in ("viewer.js", "viewer.css", "common.css")},
    **{f"leaflet/{name}": Path(leaflet.BASE_DIR, name) for name in ("leaflet.js", "leaflet.css")},
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_PLACE = r"{zoom:\d{1,2}}/{column:\d{1,6}}/{row:\d{1,6}}"

log = logging.getLogger(__name__)


def application(workspace: Workspace, secret: str) -> web.Application:
    """All lies under /`secret`/, since every user of a shared node can reach its loopback."""
    slides = _Slides(workspace)

    def place(request: web.Request) -> list[int]:
        return [int(request.match_info[name]) for name in ("zoom", "column", "row")]

    def shown(query: Mapping[str, str]) -> int | None:
        return int(query["class"]) if query.get("class") else None

    answers: dict[str, Callable[[web.Request, Mapping[str, str]], Any]] = {
        "slides": lambda r, q: slides.ids(),
        "slide": lambda r, q: slides.open(q["id"]).describe(),
        "hotspots": lambda r, q: slides.open(q["id"]).hotspots(q["model"], shown(q)),
        "probabilities": lambda r, q: slides.open(q["id"]).probabilities(
            q["model"], int(q["x"]), int(q["y"])
        ),
        f"tile/{_PLACE}": lambda r, q: slides.open(q["id"]).tile(*place(r)),
        f"heat/{_PLACE}": lambda r, q: slides.open(q["id"]).heat(q["model"], shown(q), *place(r)),
    }
    app = web.Application(middlewares=[_guard])
    for route, answer in answers.items():
        app.router.add_get(f"/{secret}/{route}", partial(_respond, answer))
    for route, file in _FILES.items():
        app.router.add_get(f"/{secret}/{route}", partial(_send_file, file))
    app.router.add_get("/", _explain_secret)
    return app


class _Slides:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._lock = workspace, threading.Lock()
        self._open = lru_cache(4)(self._open_anew)

    def ids(self) -> list[str]:
        return [folder.path.name for folder in self._workspace.folders() if folder.is_recorded()]

    def open(self, slide_id: str) -> Zoomable:
        """Opened again once a job has found the slide changed."""
        if Path(slide_id).name != slide_id or slide_id.startswith("."):
            raise LookupError(slide_id)
        version = self._workspace.folder(slide_id).overview_picture.stat().st_mtime_ns
        with self._lock:
            return self._open(slide_id, version)

    def _open_anew(self, slide_id: str, version: int) -> Zoomable:
        folder = self._workspace.folder(slide_id)
        if slide_id not in self.ids() or not (record := folder.record()):
            raise LookupError(slide_id)
        return Zoomable(record.entry(slide_id), folder)


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Another site can point its own name at 127.0.0.1, but the browser then sends that name."""
    if request.headers.get("Host", "").partition(":")[0].lower() not in ("127.0.0.1", "localhost"):
        raise web.HTTPForbidden(text="This server answers only to 127.0.0.1 and localhost.")
    response = await handler(request)
    response.headers.update(_HEADERS)
    return response


async def _respond(answer: Callable[..., Any], request: web.Request) -> web.StreamResponse:
    try:
        result = await asyncio.to_thread(answer, request, request.query)
    except WsiError as error:
        log.error("%s", error)
        raise web.HTTPConflict(text=str(error)) from error
    except (LookupError, ValueError, OSError) as error:
        raise web.HTTPNotFound(text="The workspace has no such slide, model or class.") from error
    if isinstance(result, bytes):
        kind = "png" if result.startswith(b"\x89PNG") else "jpeg"
        return web.Response(body=result, content_type=f"image/{kind}")
    return web.json_response(result)


async def _send_file(file: Path, request: web.Request) -> web.StreamResponse:
    return web.FileResponse(file)


async def _explain_secret(request: web.Request) -> web.StreamResponse:
    return web.Response(status=403, text="Open the whole address that `wsi view` printed.")
