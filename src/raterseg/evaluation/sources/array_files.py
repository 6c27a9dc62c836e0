"""NumPy's `.npy` and `.npz` files, read without pickle."""

import zipfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from numpy.lib import format as npy

from raterseg.core.arrays import Array
from raterseg.core.errors import RatersegError, brief, some
from raterseg.core.limits import check_voxels
from raterseg.core.sources import UnreadableError

ARRAY_SUFFIXES = (".npy", ".npz")
_KEYS = ("probabilities.npy", "softmax.npy")
"""Of nnU-Net's second version, and of its first."""


def read_array(path: Path) -> Array:
    try:
        with ExitStack() as stack:
            file: IO[bytes] = stack.enter_context(path.open("rb"))
            if path.suffix.lower() == ".npz":
                archive = stack.enter_context(zipfile.ZipFile(file))
                file = stack.enter_context(archive.open(_member(path, archive.namelist())))
            read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            shape, _, kind = read_header(file)
            if kind.kind not in "buif":
                raise UnreadableError(path, f"holds values of type {kind}, which are never loaded. Save plain numbers")
            check_voxels(path, shape)
            file.seek(0)
            return npy.read_array(file, allow_pickle=False)
    except (RatersegError, MemoryError):
        raise
    except Exception as error:  # zipfile, zlib and NumPy each have their own for a broken file
        raise UnreadableError(path, f"damaged or truncated ({brief(error)}). Copy or write it again") from error


def _member(path: Path, names: list[str]) -> str:
    if found := [key for key in _KEYS if key in names] or (names if len(names) == 1 else []):
        return found[0]
    held = some(name.removesuffix(".npy") for name in names) or "nothing"
    raise UnreadableError(path, f"holds {held}. Save the array under the name 'probabilities'")
