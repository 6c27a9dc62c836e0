"""The routes that MONAI Label's clients call, as its version 0.8.5 has them."""

from typing import Any

from fastapi import FastAPI, Request

import raterseg
from raterseg.web.guard import LOOPBACK, guarded_app
from raterseg.web.serve.login import LOGIN_PATHS, add_login
from raterseg.web.serve.routes import datastore, inference, training
from raterseg.web.serve.service import Service
from raterseg.web.serve.uploads import LARGEST_UPLOAD


def make_app(service: Service, secret: str, host: str = LOOPBACK) -> FastAPI:
    def has_ticket(request: Request) -> bool:
        is_download = (request.method, request.scope["path"]) == ("GET", "/datastore/image")
        return is_download and service.has_data and service.datastore.is_ticket(request.query_params.get("image", ""))

    app = guarded_app(secret, host=host, largest_body=LARGEST_UPLOAD, login_paths=LOGIN_PATHS)
    add_login(app, secret, has_ticket)
    for routes in (inference, datastore, training):
        routes.add_routes(app, service)

    @app.get("/info/")
    def info() -> dict[str, Any]:
        trainer = {"description": "Fit a style to your latest labels", "config": {}}
        strategy = {"description": "The image whose outputs differ most", "config": {"download_ticket": True}}
        return {
            "name": "raterseg",
            "description": "The consensus of several raters, and each one's style",
            "version": raterseg.__version__,
            "labels": service.models.structures.names,
            "models": service.models.describe(),
            "trainers": {training.TRAINER: trainer} if service.has_data else {},
            "strategies": {datastore.STRATEGY: strategy} if service.has_data else {},
            "scoring": {},
            "train_stats": {},
            "datastore": datastore.counts(service),
        }

    return app
