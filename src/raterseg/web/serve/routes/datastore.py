"""Images and labels, and the next image to draw."""

import hashlib
import tempfile
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from fastapi import FastAPI, Form, Request, Response, UploadFile

from raterseg.core.errors import RatersegError, unknown
from raterseg.core.names import safe_names
from raterseg.core.sources import split_suffix
from raterseg.io.pictures.files import write_image
from raterseg.io.volumes.nifti import write_volume
from raterseg.web.guard import NotFoundError
from raterseg.web.serve.datastore import Datastore
from raterseg.web.serve.label_maps import label_file, numbered, read_masks
from raterseg.web.serve.login import author, user
from raterseg.web.serve.params import Params
from raterseg.web.serve.routes.inference import attachment
from raterseg.web.serve.service import Service
from raterseg.web.serve.uploads import received

STRATEGY = "disagreement"
_FINAL = "final"
_WHOLE_FILES = (".nii.gz", ".nii", ".nrrd", ".mha", ".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")


def counts(service: Service) -> dict[str, Any]:
    authors = service.datastore.authors() if service.has_data else {}
    completed = sum(map(bool, authors.values()))
    return {"total": len(authors), "completed": completed, "label_tags": {_FINAL: completed} if completed else {}}


def add_routes(app: FastAPI, service: Service) -> None:
    user_ids: dict[str, str] = {}  # by login, as a download names none

    @app.post("/activelearning/{strategy}")
    def next_sample(request: Request, strategy: str, asked: Params | None = None) -> dict[str, Any]:
        store, asked = service.datastore, asked or Params()
        if strategy not in (STRATEGY, "random", "first"):  # some clients ask for these whatever is offered
            raise NotFoundError(str(unknown("strategy", strategy, [STRATEGY])))
        if (name := store.next_image(user(request, asked.client_id))) is None:
            return {}
        suffix, content = _image_file(store, name)
        return {
            "id": store.ticket(name) if asked.download_ticket else name,
            "name": safe_names([name])[name] + suffix,
            "path": (file := _whole_file(store, name)) and str(file.absolute()),
            "checksum": f"SHA256:{hashlib.sha256(content).hexdigest()}",
        }

    @app.get("/datastore/")
    def describe(output: str = "stats") -> dict[str, Any]:
        if output != "all":
            return counts(service)
        objects = {
            name: {
                "image": {"info": {"name": name}},
                "labels": {_FINAL: {"info": {"authors": sorted(by)}}} if by else {},
            }
            for name, by in service.datastore.authors().items()
        }
        return {"name": "raterseg", "objects": objects}

    @app.get("/datastore/image")
    def download_image(image: str) -> Response:
        suffix, content = _image_file(service.datastore, service.datastore.find(image))
        return attachment(f"image{suffix}", content)

    @app.put("/datastore/")
    @app.put("/datastore/image")
    def add_image(file: UploadFile, image: str = "") -> dict[str, str]:
        name = image or split_suffix(Path(file.filename or "").name)[0]
        with service.computing(), received([file]) as path:
            service.datastore.add_image(name, path)
        return {"image": name}

    @app.put("/datastore/label")
    def save_label(
        request: Request, image: str, label: UploadFile, tag: str = _FINAL, params: Annotated[str, Form()] = "{}"
    ) -> dict[str, str]:
        store, models, asked = service.datastore, service.models, Params.parse(params)
        name, by = store.find(image), author(request, asked.client_id)
        if tag not in ("", _FINAL):
            raise RatersegError(f"Only finished labels are kept. Drop the tag '{tag}'.")
        with service.computing(), received([label]) as path:
            held = store.open(name)
            masks = read_masks(path, asked.numbers or numbered(models.structures), models.structures, held.grid)
            shown = [models.predict(output, held) for output in service.shown.get((by, name), ())]
            store.add_label(name, by, masks, shown)
        user_ids[request.state.login] = by
        return {"image": name, "label": name, "author": by, "saved_in": str(store.saved.folder)}

    @app.get("/datastore/label")
    def download_label(request: Request, label: str, tag: str = _FINAL) -> Response:
        """Only one's own, so that people draw independently."""
        store, structures = service.datastore, service.models.structures
        name = store.find(label)
        grid = store.open(name).grid
        if tag != _FINAL or not (
            saved := store.saved.masks(name, author(request, user_ids.get(request.state.login)), grid)
        ):
            raise NotFoundError(f"You have saved no {tag} label of {name}.")
        masks = {structure: saved.get(structure, np.zeros(grid.shape, bool)) for structure in structures.names}
        extension, content = label_file(masks, structures, grid, None)
        return attachment(f"label{extension}", content)


def _whole_file(store: Datastore, name: str) -> Path | None:
    """The image's file, if a client would read it as the server does."""
    file = store.files[name]
    is_whole = isinstance(file, Path) and file.name.lower().endswith(_WHOLE_FILES)
    return file if isinstance(file, Path) and is_whole and not store.open(name).image.rotated else None


def _image_file(store: Datastore, name: str) -> tuple[str, bytes]:
    """Its suffix and content. A DICOM series, or a file for each channel, becomes one file."""
    with tempfile.TemporaryDirectory(prefix="raterseg-image-") as folder:
        if not (file := _whole_file(store, name)):
            image = store.open(name).image
            if image.grid.dimensions == 2:
                file = write_image(Path(folder, "image"), np.moveaxis(image.values, 0, -1))
            else:  # a viewer shows one channel, and the model still gets them all
                write_volume(file := Path(folder, "image.nii.gz"), image.values[0], image.grid)
        return split_suffix(file.name)[1].lower(), file.read_bytes()
