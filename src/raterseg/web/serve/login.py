"""The protocol's login. The password is the server's secret, and the token also carries the user's name."""

import secrets
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qs, quote, unquote

from fastapi import FastAPI, HTTPException, Request
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Receive, Scope, Send

from raterseg.core.errors import RatersegError
from raterseg.core.names import composed
from raterseg.web.secret import is_secret

LOGIN_PATHS = ("/auth", "/auth/", "/auth/token")
_NAMED = "Bearer user="
_NOBODY = (None, "", "user-xyz")  # the last is the Slicer plug-in's default
_LONGEST_LOGIN = 4096
_LONGEST_NAME = 60


def add_login(app: FastAPI, secret: str, has_ticket: Callable[[Request], bool]) -> None:
    """A request that `has_ticket` needs no token."""
    app.add_middleware(_Tokens, secret=secret, has_ticket=has_ticket)

    @app.get("/auth/")
    def describe() -> dict[str, Any]:
        return {"enabled": True, "client_id": None, "realm": None}

    @app.post("/auth/token")
    async def log_in(request: Request) -> dict[str, str]:
        body = b""
        async for chunk in request.stream():  # anyone may send this, so the limit for uploads is too wide
            if len(body := body + chunk) > _LONGEST_LOGIN:
                raise HTTPException(413, "That login is too long.")
        form = {key: values[0] for key, values in parse_qs(body.decode(errors="replace")).items()}
        if not is_secret(form.get("password", ""), secret):
            raise HTTPException(401, "Wrong password. Give the one that raterseg serve printed, or RATERSEG_TOKEN.")
        login = f"{quote(form.get('username', ''), safe='')};{secrets.token_hex(4)}"  # people may share a name
        return {"access_token": f"user={login}:{secret}", "token_type": "Bearer"}

    @app.get("/auth/token/valid")
    def check(request: Request) -> dict[str, str]:
        return {"username": request.state.user}


def user(request: Request, client_id: str | None) -> str:
    """The client's user ID, or else the name at the login, which may be blank."""
    return composed(next((name for name in (client_id, request.state.user) if name not in _NOBODY), None) or "").strip()


def author(request: Request, client_id: str | None) -> str:
    name = user(request, client_id)
    if not name or len(name) > _LONGEST_NAME or not name.isprintable():
        raise RatersegError(
            f"This needs your name, in at most {_LONGEST_NAME} characters. Log in with it, or set it as the user ID."
        )
    return name


class _Tokens:
    """Takes the name off a token, which leaves the secret for the guard."""

    def __init__(self, app: ASGIApp, secret: str, has_ticket: Callable[[Request], bool]) -> None:
        self._app, self._secret, self._has_ticket = app, secret, has_ticket

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers, login = MutableHeaders(scope=scope), ""
            if (given := headers.get("authorization", "")).startswith(_NAMED):
                login, _, secret = given.removeprefix(_NAMED).partition(":")
                headers["authorization"] = f"Bearer {secret}"
            if self._has_ticket(Request(scope)):
                headers["authorization"] = f"Bearer {self._secret}"
            scope["state"] = {**scope.get("state", {}), "login": login, "user": unquote(login.partition(";")[0])}
        await self._app(scope, receive, send)
