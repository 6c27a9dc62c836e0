"""Keeping other web sites out. Any of them can make a browser send requests to this machine."""

import re
from collections.abc import Mapping

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
LARGEST_BODY = 1 << 19
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d{1,5})?", re.IGNORECASE)
"""With any port, so that the page works through an SSH tunnel."""


def refusal(method: str, path: str, headers: Mapping[str, str]) -> str | None:
    host = headers.get("host", "")
    if not _LOOPBACK.fullmatch(host):
        return "This page answers only at 127.0.0.1 and localhost."
    follows_a_link = (method, path, headers.get("sec-fetch-mode")) == ("GET", "/", "navigate")
    is_from_elsewhere = headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not follows_a_link
    if is_from_elsewhere or headers.get("origin", f"http://{host}") != f"http://{host}":
        return "Requests from other sites are refused."
    return None


class BoundedBodies:
    """Counts a request's bytes as they arrive, whatever its headers claim."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > LARGEST_BODY:
                raise HTTPException(413, "That request is too large.")
            return message

        await self._app(scope, counted, send)
