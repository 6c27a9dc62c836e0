"""Starting, watching and stopping the fit of a style."""

from fastapi import FastAPI, Request

from raterseg.web.guard import NotFoundError
from raterseg.web.serve.login import author
from raterseg.web.serve.params import Params
from raterseg.web.serve.service import Service
from raterseg.web.serve.training import Task

TRAINER = "my-style"


def add_routes(app: FastAPI, service: Service) -> None:
    @app.post("/train/{name:path}")
    def start(request: Request, asked: Params | None = None, run_sync: bool = False) -> Task:
        """There is one trainer, whichever model is named."""
        task, done = service.trainer.start(author(request, asked.client_id if asked else None))
        if run_sync:
            done.result()
        return task

    @app.get("/train/")
    def status(check_if_running: bool = False) -> Task:
        tasks = service.trainer.tasks
        if not (task := service.trainer.running() or (tasks[-1] if tasks and not check_if_running else None)):
            raise NotFoundError("No style is being fitted.")
        return task

    @app.delete("/train/")
    def stop() -> Task | None:
        task = service.trainer.running()
        service.trainer.stop()
        return task
