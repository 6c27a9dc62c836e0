"""`raterseg serve`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import raterseg
from raterseg.cli import arguments as arg
from raterseg.cli import serving, terminal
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
    host: serving.Host = "127.0.0.1",
    certificate: serving.Certificate = None,
    key: serving.Key = None,
    behind_proxy: serving.BehindProxy = False,
    device: arg.Device = "auto",
) -> None:
    """Serve a model to 3D Slicer and other clients of MONAI Label.

    raterseg serve model
    raterseg serve model new-images -o labels
    """
    from raterseg.web.secret import server_secret
    from raterseg.web.server import Server

    known_as = serving.checked_host(host, certificate, key, behind_proxy)
    if output and not data:
        raise RatersegError("-o is for the labels of DATA's images. Give DATA too, or drop -o.")
    secret = server_secret()
    from raterseg.web.serve.routes import make_app  # with torch, so after the checks
    from raterseg.web.serve.service import Service

    keep_freed_memory()
    loaded = raterseg.load_model(model, device=device)
    service = Service(loaded, data, output or (data and _beside(data)))
    server = Server(make_app(service, secret, known_as), port, _USUAL_PORT, host, certificate, key)
    with service.running():
        password = "that in RATERSEG_TOKEN" if os.environ.get("RATERSEG_TOKEN") else secret
        answer = [f"Serving {', '.join(service.models.describe())} at {server.address.rstrip('/')}"]
        answer.append(f"Log in with your own name. The password is {password}")
        store = service.datastore if data else None
        labels = f"Labels of {counted(len(store.files), 'image')} are saved in {store.saved.folder}. " if store else ""
        terminal.conclude(answer, f"{labels}Ctrl-C stops the server.")
        server.run()


def _beside(data: Path) -> Path:
    path = data.resolve()
    path = path.parent if path.name.lower() == "manifest.csv" else path
    return path.with_name(f"{path.name if path.is_dir() else path.name.partition('.')[0]}-labels")
