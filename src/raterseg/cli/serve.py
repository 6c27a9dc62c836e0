"""`raterseg serve`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import raterseg
from raterseg.cli import arguments as arg
from raterseg.cli import terminal
from raterseg.core.errors import RatersegError, counted
from raterseg.inference.allocator import keep_freed_memory

_USUAL_PORT = 8000  # where the clients look first
_Data = Annotated[Path | None, Argument(metavar="[DATA]", help="Images to draw: a folder of them, or a manifest.")]
_Folder = Annotated[
    Path | None, Option("--output", "-o", metavar="DIR", help="Where labels are saved. By default DATA-labels.")
]


def serve(
    model: arg.ModelFolder,
    data: _Data = None,
    output: _Folder = None,
    port: Annotated[int | None, Option(min=0, max=65535, help="By default 8000, or any free one.")] = None,
    host: Annotated[str, Option(help="Where to listen. Any other than loopback needs a certificate.")] = "127.0.0.1",
    certificate: Annotated[Path | None, Option(metavar="FILE", help="A TLS certificate, as PEM.")] = None,
    key: Annotated[Path | None, Option(metavar="FILE", help="Its private key, if that has its own file.")] = None,
    behind_proxy: Annotated[bool, Option("--behind-proxy", help="A proxy in front has the certificate.")] = False,
    device: arg.Device = "auto",
) -> None:
    """Serve a model to 3D Slicer and other clients of MONAI Label."""
    from raterseg.web.guard import is_loopback
    from raterseg.web.secret import server_secret
    from raterseg.web.server import Server

    if not (is_loopback(host) or certificate or behind_proxy):
        raise RatersegError(
            f"On {host}, images and the password would cross the network unencrypted. Give --certificate and --key, "
            "or --behind-proxy if a proxy has a certificate, or drop --host and use an SSH tunnel."
        )
    if key and not certificate:
        raise RatersegError("--key is the key of a certificate. Give --certificate too.")
    if output and not data:
        raise RatersegError("-o is for the labels of DATA's images. Give DATA too, or drop -o.")
    secret = server_secret()
    from raterseg.web.serve.routes import make_app  # with torch, so after the checks
    from raterseg.web.serve.service import Service

    keep_freed_memory()
    loaded = raterseg.load_model(model, device=device)
    service = Service(loaded, data, output or (data and _beside(data)))
    server = Server(make_app(service, secret, "" if behind_proxy else host), port, _USUAL_PORT, host, certificate, key)
    with service.running():
        terminal.say(f"Serving {', '.join(service.models.describe())} at {server.address.rstrip('/')}")
        password = "that in RATERSEG_TOKEN" if os.environ.get("RATERSEG_TOKEN") else secret
        terminal.say(f"Log in with your own name. The password is {password}")
        if data:
            store = service.datastore
            terminal.say(f"Labels of {counted(len(store.files), 'image')} are saved in {store.saved.folder}")
        terminal.say("Ctrl-C stops the server.")
        server.run()


def _beside(data: Path) -> Path:
    path = data.resolve()
    path = path.parent if path.name.lower() == "manifest.csv" else path
    return path.with_name(f"{path.name if path.is_dir() else path.name.partition('.')[0]}-labels")
