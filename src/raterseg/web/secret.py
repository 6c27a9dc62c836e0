"""A server's secret, and the places in which a request may carry it."""

import os
import re
import secrets

from starlette.requests import HTTPConnection

from raterseg.core.errors import RatersegError


def server_secret() -> str:
    secret = os.environ.get("RATERSEG_TOKEN") or secrets.token_hex(24)
    if not re.fullmatch(r"[!-~]+", secret):
        raise RatersegError(
            "RATERSEG_TOKEN holds a space or a character outside ASCII, which a request's header cannot carry. "
            "Remove it, or unset the variable to get a random secret."
        )
    return secret


def is_secret(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())


def cookie_name(request: HTTPConnection) -> str:
    """A browser keeps one set of cookies for all ports, and two applications must not replace each other's."""
    port = re.search(r":(\d+)$", request.headers.get("host", ""))
    return f"raterseg-{port[1] if port else 'token'}{request.scope.get('root_path', '').replace('/', '-')}"


def carries_secret(request: HTTPConnection, secret: str) -> bool:
    """In `?token=`, in the cookie that such an address sets, or in `Authorization: Bearer`."""
    offered = (
        request.query_params.get("token", ""),
        request.cookies.get(cookie_name(request), ""),
        request.headers.get("authorization", "").partition(" ")[2],
    )
    return any(is_secret(given, secret) for given in offered)
