"""The routes by which the accepted masks are downloaded."""

import shutil
import tempfile
from pathlib import Path
from typing import Literal

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from raterseg.data.outputs import FORMATS
from raterseg.io.dicom.series import image_header
from raterseg.io.on_grid import OnGrid
from raterseg.web.review.download import write_download
from raterseg.web.review.session import Session


def add_routes(app: FastAPI, session: Session) -> None:
    @app.get("/api/formats")
    def formats() -> list[str]:
        """Those besides NIfTI and PNG that the masks came in, or that go with their images."""
        session.wait_for_masks()
        masks = [mask.source for mask in session.images.data.annotations] if session.images.data else []
        found = [mask.segment.kind for mask in masks if isinstance(mask, OnGrid) and mask.segment]
        found += ["seg.nrrd" for mask in masks if isinstance(mask, OnGrid) and mask.path.suffix == ".nrrd"]
        if (first := session.images.paths[0]) and image_header(first):
            found += ["rtstruct", "dicom-seg"] if session.images.is_volumetric else ["dicom-seg"]
        return [format for format in dict.fromkeys(found) if format in FORMATS]

    @app.get("/api/accepted.zip")
    def download(format: Literal["rtstruct", "dicom-seg", "seg.nrrd"] | None = None) -> Response:
        scratch = tempfile.TemporaryDirectory(prefix="raterseg-")
        folder = Path(scratch.name, "accepted")
        with session.ranking.in_front():
            write_download(folder, session, format)
        archive = shutil.make_archive(str(folder), "zip", folder)
        return FileResponse(archive, filename="accepted.zip", background=BackgroundTask(scratch.cleanup))
