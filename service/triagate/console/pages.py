"""The console's own files. They hold no data, and need no key."""

from functools import cache
from pathlib import Path

from fastapi import APIRouter, Response

from triagate.errors import NotFound

router = APIRouter()

_STATIC = Path(__file__).parent / "static"
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_POLICY = [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With these two, the browser itself refuses to parse any string as markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
]
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",  # modules of two releases must never mix
}


@router.get("/console")
async def page() -> Response:
    return await static_file("index.html")


@router.get("/console/static/{name:path}")
async def static_file(name: str) -> Response:
    if (content := _files().get(name)) is None:
        raise NotFound("The console has no such file.", "unknown_file")
    return Response(content, media_type=_MEDIA_TYPES[Path(name).suffix], headers=_HEADERS)


@cache
def _files() -> dict[str, bytes]:
    paths = (path for path in _STATIC.rglob("*") if path.suffix in _MEDIA_TYPES)
    return {path.relative_to(_STATIC).as_posix(): path.read_bytes() for path in paths}
