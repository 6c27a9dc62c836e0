"""An image as the server holds it, and the sessions that keep uploaded ones in memory."""

import secrets
import time
from dataclasses import dataclass, field, replace
from threading import Lock

from raterseg.core.grids import Grid
from raterseg.core.image import Image
from raterseg.core.sources import NIFTI_SUFFIXES, UnreadableError
from raterseg.data.config import DatasetConfig
from raterseg.inference.model import Model
from raterseg.inference.prediction import Prediction
from raterseg.inference.runners import in_bfloat16
from raterseg.io.channel_files import ImageFiles
from raterseg.io.on_grid import read_volume
from raterseg.web.guard import NotFoundError

_MOST_SESSIONS = 32
_MOST_BYTES = 2 << 30
_IDLE_SECONDS = 3600


@dataclass(eq=False)
class Held:
    image: Image
    """As the model takes it."""
    grid: Grid
    """As the client has it. To 3D Slicer, a picture is a volume of one slice."""
    _last: tuple[Model, Prediction] | None = field(default=None, repr=False)

    @classmethod
    def read(cls, model: Model, files: ImageFiles, config: DatasetConfig | None = None) -> "Held":
        config = config or DatasetConfig()
        if model.is_volumetric or not str(files).lower().endswith((*NIFTI_SUFFIXES, ".nrrd")):
            image = model.read(files, config.spacing, config.channels)
            return cls(image, image.grid)
        volume = read_volume(files, with_channels=True)
        if volume.grid.shape[0] > 1:
            raise UnreadableError(files, "is a volume, and this model is for 2D pictures. Send one slice")
        grid = Grid.of_picture(volume.grid.shape[1:], config.spacing or model.card.picture_spacing)
        return cls(model.read(replace(volume, values=volume.values[:, 0], grid=grid)), volume.grid)

    def predicted(self, model: Model) -> Prediction:
        """Kept, so that another style or a click costs no further pass."""
        last = self._last
        if not last or last[0] is not model:
            last = self._last = model, in_bfloat16(model).predict(self.image)
        return last[1]


class Sessions:
    """The one that was used longest ago expires first."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[Held, float]] = {}
        self._expired: set[str] = set()
        self._lock = Lock()

    def add(self, held: Held) -> str:
        with self._lock:
            self._open[key := secrets.token_hex(16)] = held, time.monotonic()
        self.expire()
        return key

    def get(self, key: str) -> Held | None:
        """None if it has expired."""
        with self._lock:
            if key in self._expired:
                return None
            if key not in self._open:
                raise NotFoundError(f"There is no session {key}. Create one with the image.")
            held, _ = self._open.pop(key)
            self._open[key] = held, time.monotonic()
            return held

    def remove(self, key: str) -> None:
        self.get(key)
        with self._lock:
            self._open.pop(key, None)

    def expire(self) -> None:
        with self._lock:
            for key, (_, used) in list(self._open.items()):
                size, count = sum(held.image.values.nbytes for held, _ in self._open.values()), len(self._open)
                if (
                    time.monotonic() - used > _IDLE_SECONDS
                    or count > _MOST_SESSIONS
                    or (size > _MOST_BYTES and count > 1)
                ):
                    del self._open[key]
                    self._expired.add(key)
