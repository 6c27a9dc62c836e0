"""All that a running server holds."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

from raterseg.core.errors import RatersegError
from raterseg.inference.model import Model
from raterseg.web.serve.datastore import Datastore
from raterseg.web.serve.images import Sessions
from raterseg.web.serve.models import Models
from raterseg.web.serve.training import Trainer

_NO_DATA = "This server keeps no images or labels. Send the image itself, or start it as `raterseg serve MODEL DATA`."


class Service:
    def __init__(self, model: Model, data: Path | None = None, folder: Path | None = None) -> None:
        """Labels of the images in `data` are saved in `folder`."""
        self.sessions, self._models = Sessions(), Models(model)
        self._datastore = Datastore(model, data, folder) if data and folder else None
        self._trainer = self._datastore and Trainer(model, self._datastore.saved)
        self.shown: dict[tuple[str, str], set[str]] = defaultdict(set)
        """By person and image, the outputs that they have been given."""
        self._computing = threading.Lock()

    @property
    def has_data(self) -> bool:
        return self._datastore is not None

    @property
    def models(self) -> Models:
        return self._trainer.models if self._trainer else self._models

    @property
    def datastore(self) -> Datastore:
        if not self._datastore:
            raise RatersegError(_NO_DATA)
        return self._datastore

    @property
    def trainer(self) -> Trainer:
        if not self._trainer:
            raise RatersegError(_NO_DATA)
        return self._trainer

    @contextmanager
    def computing(self) -> Iterator[None]:
        """One request at a time, which bounds the memory, and ahead of the ranking."""
        with self._datastore.ranking.in_front() if self._datastore else nullcontext(), self._computing:
            yield

    @contextmanager
    def running(self) -> Iterator[None]:
        closing = threading.Event()

        def expire_sessions() -> None:
            while not closing.wait(60):
                self.sessions.expire()

        with ExitStack() as stack:
            if self.has_data:
                stack.enter_context(self.datastore.running())
                stack.callback(self.trainer.close)
            stack.callback(closing.set)
            threading.Thread(target=expire_sessions, daemon=True).start()
            yield
