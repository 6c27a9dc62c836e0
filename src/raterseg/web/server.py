"""Starting a server, and opening its page."""

import html
import socket
import ssl
import tempfile
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode

import uvicorn
from starlette.types import ASGIApp

from raterseg.core.errors import RatersegError
from raterseg.web.guard import LOOPBACK


class Server:
    """It listens from the start, so its address can be announced before it runs."""

    def __init__(
        self,
        app: ASGIApp,
        port: int | None,
        usual_port: int,
        host: str = LOOPBACK,
        certificate: Path | None = None,
        key: Path | None = None,
    ) -> None:
        """Without a `port`, it takes the usual one, or else any that is free."""
        self._config = uvicorn.Config(
            app, log_level="warning", proxy_headers=False, ssl_certfile=certificate, ssl_keyfile=key and str(key)
        )
        try:
            self._config.load()
        except (ssl.SSLError, OSError) as error:
            raise RatersegError(
                f"{certificate}: cannot be used as a certificate ({error.strerror}). Give it and its key as PEM files."
            ) from error
        self._listener = _listen(host, port, usual_port)
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        name = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        self.port: int = self._listener.getsockname()[1]
        self.address = f"{'https' if certificate else 'http'}://{name}:{self.port}/"

    def link(self, secret: str) -> str:
        return f"{self.address}?{urlencode({'token': secret})}"

    def run(self) -> None:
        """Until Ctrl-C."""
        with self._listener, suppress(KeyboardInterrupt):
            uvicorn.Server(self._config).run([self._listener])


def _listen(host: str, port: int | None, usual_port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    if port is None:
        with suppress(OSError):
            return socket.create_server((host, usual_port), family=family)
    try:
        return socket.create_server((host, port or 0), family=family)
    except OSError as error:
        place, fix = (f"Port {port} of {host}", "Choose another, or drop --port.") if port else (host, "Check --host.")
        raise RatersegError(f"{place} cannot be used ({error.strerror}). {fix}") from error


@contextmanager
def in_browser(link: str, folder: Path) -> Iterator[None]:
    """By way of a private file in `folder`, as everyone on a machine can read the browser's command line.

    The system's temporary folder will not do, since a sandboxed browser cannot see it.
    """
    with tempfile.TemporaryDirectory(prefix="opening-", dir=folder) as private:
        page = Path(private, "raterseg.html").absolute()
        page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(link)}">')
        webbrowser.open(page.as_uri())
        yield
