"""Keeping other web sites out. Any of them can make a browser send requests to this machine."""

import re
from collections.abc import Mapping

SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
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
