"""An application that keeps out other people, other web sites and oversized requests."""

import re
from collections.abc import Awaitable, Callable, Collection

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from raterseg.core.errors import RatersegError
from raterseg.web.secret import carries_secret, cookie_name, is_secret

LOOPBACK = "127.0.0.1"
LARGEST_BODY = 1 << 19
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_LOOPBACK_NAME = re.compile(r"(127\.0\.0\.1|localhost|::1|\[::1\])(:\d{1,5})?", re.IGNORECASE)
"""With any port, so that a server works through an SSH tunnel."""
_NO_SECRET = "This needs the server's secret. Open the whole address that raterseg printed, with its ?token= part."


class NotFoundError(RatersegError):
    """Answered with 404."""


def is_loopback(host: str) -> bool:
    return bool(_LOOPBACK_NAME.fullmatch(host))


def guarded_app(
    secret: str, *, host: str = LOOPBACK, largest_body: int = LARGEST_BODY, login_paths: Collection[str] = ()
) -> FastAPI:
    """Only `login_paths` are answered without the secret. `host` is where the server will listen."""
    app = FastAPI(openapi_url=None)
    app.add_middleware(_BoundedBodies, largest=largest_body)

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        response: Response
        if is_loopback(host) and not is_loopback(request.headers.get("host", "")):
            response = JSONResponse({"detail": "This server answers only at 127.0.0.1 and localhost."}, 403)
        elif _is_from_another_site(request):
            response = JSONResponse({"detail": "Requests from other sites are refused."}, 403)
        elif _own_path(request) not in login_paths and not carries_secret(request, secret):
            response = JSONResponse({"detail": _NO_SECRET}, 401, {"WWW-Authenticate": "Bearer"})
        else:
            response = await answer(request)
            if is_secret(request.query_params.get("token", ""), secret):
                # Without a path, the browser sends it only below this address.
                is_secure = request.scope["scheme"] == "https"
                response.set_cookie(cookie_name(request), secret, path=None, httponly=True, secure=is_secure)
        response.headers.update(_SECURITY_HEADERS)
        return response

    @app.exception_handler(RatersegError)
    def explain(request: Request, error: RatersegError) -> Response:
        return JSONResponse({"detail": str(error)}, 404 if isinstance(error, NotFoundError) else 400)

    @app.exception_handler(RequestValidationError)
    def refuse(request: Request, error: RequestValidationError) -> Response:
        """Without the values, as JSON cannot hold a NaN that was sent."""
        causes = [{key: cause[key] for key in ("type", "loc", "msg")} for cause in error.errors()[:10]]
        return JSONResponse({"detail": causes}, 422)

    return app


def _own_path(request: Request) -> str:
    """Below the application's address."""
    return request.scope["path"].removeprefix(request.scope.get("root_path", ""))


def _is_from_another_site(request: Request) -> bool:
    """Any site can make a browser send requests here, and with the cookie."""
    headers, host = request.headers, request.headers.get("host", "")
    follows_a_link = (request.method, _own_path(request), headers.get("sec-fetch-mode")) == ("GET", "/", "navigate")
    if headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not follows_a_link:
        return True
    return headers.get("origin") not in (None, f"http://{host}", f"https://{host}")


class _BoundedBodies:
    """Counts a request's bytes as they arrive, whatever its headers claim."""

    def __init__(self, app: ASGIApp, largest: int) -> None:
        self._app, self._largest = app, largest

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > self._largest:
                raise HTTPException(413, f"That request is too large. The limit is {self._largest >> 10:,} KiB.")
            return message

        await self._app(scope, counted, send)
