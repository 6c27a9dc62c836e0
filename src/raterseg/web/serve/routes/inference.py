"""Sessions, and running a model."""

import json
import secrets
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Form, Request, Response, UploadFile
from fastapi.responses import JSONResponse
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile as AnyUpload

from raterseg.core.arrays import Mask
from raterseg.core.errors import RatersegError
from raterseg.web.guard import NotFoundError
from raterseg.web.serve.images import Held
from raterseg.web.serve.label_maps import label_file, numbered, read_masks
from raterseg.web.serve.login import user
from raterseg.web.serve.params import Params
from raterseg.web.serve.service import Service
from raterseg.web.serve.uploads import received, session_files


def add_routes(app: FastAPI, service: Service) -> None:
    def uploaded(files: list[AnyUpload]) -> Held:
        with service.computing(), received(files) as path:
            return Held.read(service.models.model, path)

    @app.put("/session/")
    async def create_session(request: Request) -> dict[str, Any]:
        held = await run_in_threadpool(uploaded, await session_files(request))
        key = service.sessions.add(held)
        return {"session_id": key, "session_info": {"name": key}}

    @app.get("/session/{key}")
    def get_session(key: str) -> dict[str, str]:
        """An empty answer makes 3D Slicer send its volume again, where an error would stop it."""
        return {"name": key} if service.sessions.get(key) else {}

    @app.delete("/session/{key}")
    def remove_session(key: str) -> dict[str, str]:
        service.sessions.remove(key)
        return {"name": key}

    def chosen(image: str, session_id: str, file: UploadFile | None) -> Held:
        if session_id:
            if not (held := service.sessions.get(session_id)):
                raise NotFoundError("That session has expired. Create another.")
            return held
        if file:
            return uploaded([file])
        if not image:
            raise RatersegError("No image is given. Send a file, or name a session or an image.")
        return service.datastore.open(service.datastore.find(image))

    @app.post("/infer/{name:path}")
    def infer(
        request: Request,
        name: str,
        image: str = "",
        session_id: str = "",
        output: Literal["all", "image", "json"] = "all",
        params: Annotated[str, Form()] = "{}",
        file: UploadFile | None = None,
        label: UploadFile | None = None,
    ) -> Response:
        models, asked = service.models, Params.parse(params)
        name, held = models.find(name), chosen(image, session_id, file)
        with service.computing():
            drawn: Mapping[str, Mask] = {}
            if label and name == models.clicks:
                with received([label]) as path:
                    drawn = read_masks(path, asked.numbers or numbered(models.structures), models.structures, held.grid)
                drawn = {key: mask.reshape(held.image.grid.shape) for key, mask in drawn.items()}
            masks = (
                models.click(held, asked, drawn) if name == models.clicks else models.predict(name, held, asked.label)
            )
            extension, content = label_file(masks, models.structures, held.grid, asked.result_extension)
            unfamiliar = None if name == models.clicks else held.predicted(models.model).unfamiliar
        if service.has_data and (shown := models.start(asked) if name == models.clicks else name):
            service.shown[user(request, asked.client_id), service.datastore.name_in(image)].add(shown)
        about = {"label_names": {each: number for number, each in enumerate(masks, 1)}, "unfamiliar": unfamiliar}
        if output == "json":
            return JSONResponse(about)
        file_name = f"label-{secrets.token_hex(8)}{extension}"  # the client saves it under this name
        return attachment(file_name, content) if output == "image" else _multipart(about, file_name, content)


def attachment(file_name: str, content: bytes) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{file_name}"'}
    return Response(content, headers=headers, media_type="application/octet-stream")


def _multipart(about: dict[str, Any], file_name: str, content: bytes) -> Response:
    boundary = secrets.token_hex(16)
    start = f"--{boundary}\r\nContent-Disposition: form-data; name="
    head = (
        f'{start}"params"\r\nContent-Type: application/json\r\n\r\n{json.dumps(about)}\r\n'
        f'{start}"image"; filename="{file_name}"\r\nContent-Type: application/octet-stream\r\n\r\n'
    )
    body = head.encode() + content + f"\r\n--{boundary}--\r\n".encode()
    return Response(body, media_type=f"multipart/form-data; boundary={boundary}")
