"""A model as one file: the files of its folder in an uncompressed ZIP, with a card for people to read."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from raterseg.core.errors import RatersegError, brief
from raterseg.model.storage import CARD_NAME, LOG_NAME, WEIGHTS_NAME
from raterseg.storage.output import replacing

SUFFIX = ".raterseg"
README_NAME = "README.md"
_MEMBERS = (README_NAME, CARD_NAME, WEIGHTS_NAME, LOG_NAME)


def pack(folder: Path, path: Path) -> None:
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name in _MEMBERS:
            archive.writestr(zipfile.ZipInfo(name), (folder / name).read_bytes())


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """A folder with the model's files, each of which has passed its checksum. A folder stands for itself."""
    if not path.is_file():
        yield path
        return
    with TemporaryDirectory() as folder:
        try:
            with zipfile.ZipFile(path) as archive:
                if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                    raise ValueError("it is compressed")  # and so could unpack to any size
                archive.extractall(folder, _MEMBERS)
        except (zipfile.BadZipFile, KeyError, ValueError, EOFError, RuntimeError, OSError) as error:
            raise RatersegError(
                f"{path}: damaged, or not a model ({brief(error)}). Give the folder that `train` wrote, or a whole "
                f"copy of the {SUFFIX} file that `export` wrote."
            ) from error
        try:
            yield Path(folder)
        except RatersegError as error:
            raise RatersegError(str(error).replace(folder, str(path))) from error
