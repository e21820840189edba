"""Serves the console's files, under a policy that lets the page run nothing else."""

import hashlib
from pathlib import Path

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import HTMLResponse, RedirectResponse

_STATIC = Path(__file__).parent / "static"
# Not `mimetypes`: Windows takes those from the registry, and a browser refuses a module served as plain text.
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self' blob:",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_KEEP = {"Cache-Control": "max-age=31536000, immutable"}
_DO_NOT_KEEP = {"Cache-Control": "no-store"}


def console_router() -> APIRouter:
    """Serves `/console/`. Include it beside the API's router, under the same prefix."""
    paths = sorted(path for path in _STATIC.rglob("*") if path.suffix in _MEDIA_TYPES)
    files = {path.relative_to(_STATIC).as_posix(): path.read_bytes() for path in paths}
    # The page names its files by their content, so a browser can keep them until they change.
    current = hashlib.sha256(b"".join(files.values())).hexdigest()[:12]
    page = (_STATIC / "index.html").read_text(encoding="utf-8").replace("{release}", current)
    router = APIRouter(include_in_schema=False)

    @router.get("/console")
    async def add_slash() -> Response:
        return RedirectResponse("console/")

    @router.get("/console/")
    async def serve_page() -> Response:
        return HTMLResponse(page, headers=_HEADERS | _DO_NOT_KEEP)

    @router.get("/console/{release}/{name:path}")
    async def serve_file(release: str, name: str) -> Response:
        if name not in files:
            raise HTTPException(404, "The console has no such file.")
        # During a rolling deploy, the page may have come from a server of another release.
        headers = _HEADERS | (_KEEP if release == current else _DO_NOT_KEEP)
        return Response(files[name], media_type=_MEDIA_TYPES[Path(name).suffix], headers=headers)

    return router
