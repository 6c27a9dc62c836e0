"""Serving the page on the loopback address."""

import socket
import webbrowser
from collections.abc import Callable
from contextlib import suppress

import uvicorn
from fastapi import FastAPI

from raterseg.core.errors import RatersegError

_HOST, _USUAL_PORT = "127.0.0.1", 8765


def serve(app: FastAPI, port: int | None, announce: Callable[[str], None], open_browser: bool) -> None:
    """Until Ctrl-C."""
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", proxy_headers=False))
    with _listen(port) as listener, suppress(KeyboardInterrupt):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address = f"http://{_HOST}:{listener.getsockname()[1]}/"
        announce(address)
        if open_browser:
            webbrowser.open(address)
        server.run([listener])


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((_HOST, _USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return socket.create_server((_HOST, 0))
        raise RatersegError(
            f"Port {port} cannot be used ({error.strerror}). Choose another, or drop --port."
        ) from error
