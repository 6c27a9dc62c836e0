"""Where pixels come from, and which files hold them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from raterseg.core.arrays import Array
from raterseg.core.errors import RatersegError

PICTURE_SUFFIXES = (
    *(".png", ".apng", ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".bmp", ".dib", ".tif", ".tiff", ".gif", ".webp"),
    *(".avif", ".pbm", ".pgm", ".ppm", ".pnm", ".pfm", ".jp2", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx", ".tga", ".pcx"),
    *(".dcx", ".psd", ".qoi", ".sgi", ".rgb", ".rgba", ".bw", ".ras", ".im", ".msp", ".xbm", ".xpm", ".dds", ".blp"),
    *(".pxr", ".ico", ".icns", ".fit", ".fits"),
)
NIFTI_SUFFIXES = (".nii.gz", ".nii")
VOLUME_SUFFIXES = (*NIFTI_SUFFIXES, ".hdr", ".hdr.gz", ".mgh", ".mgz", ".nrrd", ".nhdr", ".mha", ".mhd")
VOXEL_SUFFIXES = (".img", ".img.gz")
"""The other half of a `.hdr` file. Some DICOM files end so too."""
SLICER_SUFFIX = ".seg.nrrd"
DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
SUFFIXES = (*PICTURE_SUFFIXES, *VOLUME_SUFFIXES, *VOXEL_SUFFIXES, *DICOM_SUFFIXES)


class Derived(ABC):
    """Pixels that are not simply one file's, such as a filled polygon. Each kind says here what it is."""

    path: Path
    is_volume: ClassVar[bool] = False
    is_stored: ClassVar[bool] = False
    """Whether a manifest can name it by its files. Any other source needs a file of its own for that."""
    case: str | None = None
    """The name of a case that came as masks alone, where this stands for its image."""
    known_as: str | None = None

    @property
    def shapes(self) -> int:
        """How many were drawn side by side, where it is made of shapes."""
        return 0

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.path,) if self.path else ()

    @property
    def named_after(self) -> Path | None:
        """The file from which an image's results take their name."""
        return self.path

    @abstractmethod
    def render(self) -> Array: ...

    def numbers(self) -> Array:
        """As `render`, with a number for each of its `shapes`."""
        return self.render()


@dataclass(frozen=True, eq=False)
class Computed(Derived):
    """A picture that is made from a file whenever it is needed."""

    path: Path
    make: Callable[[], Array]

    def render(self) -> Array:
        return self.make()


class NoImage(Derived):
    is_stored = True

    def __init__(self, folder: Path, case: str, known_as: str | None = None) -> None:
        """Stored decisions know the case by a checksum of `known_as`, which may be an ID that is never shown."""
        self.case, self.path, self.known_as = case, folder / case, known_as or case

    @property
    def named_after(self) -> None:
        return None

    def render(self) -> Array:
        raise UnreadableError(self, "came as masks alone, and its image is needed here. Give the image too")


Source = Path | Array | Derived


class UnreadableError(RatersegError):
    """One file cannot be used. The others may be fine."""

    def __init__(self, source: Source, cause: str) -> None:
        super().__init__(f"{file_of(source) or 'an array'}: {cause}")
        self.cause = cause


def file_of(source: Source) -> Path | None:
    return source if isinstance(source, Path) else source.path if isinstance(source, Derived) else None


def files_of(source: Source) -> tuple[Path, ...]:
    return source.files if isinstance(source, Derived) else (source,) if isinstance(source, Path) else ()


def named_after(source: Source) -> Path | None:
    return source.named_after if isinstance(source, Derived) else file_of(source)


def shapes_in(source: Source) -> int:
    return source.shapes if isinstance(source, Derived) else 0


def is_stored(source: Source) -> bool:
    return source.is_stored if isinstance(source, Derived) else isinstance(source, Path)


def bare_case(image: Source) -> str | None:
    """The name of its case, if there is no image but only masks."""
    return image.case if isinstance(image, Derived) else None


def known_as(image: Source) -> str | None:
    """As `bare_case`, but the name from which the case's checksum is taken."""
    return image.known_as if isinstance(image, Derived) else None


def split_suffix(name: str) -> tuple[str, str]:
    """`a.b.nii.gz` gives `a.b` and `.nii.gz`. Dots in the name of a DICOM series are no suffix."""
    size = next((len(suffix) for suffix in (SLICER_SUFFIX, *SUFFIXES) if name.lower().endswith(suffix)), 0)
    return name[: len(name) - size], name[len(name) - size :]


def first_bytes(path: Path, count: int) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(count)
    except FileNotFoundError as error:
        raise UnreadableError(path, "no such file") from error
    except OSError as error:
        raise UnreadableError(path, f"cannot be read ({error.strerror})") from error
    if not content:
        raise UnreadableError(path, "the file is empty (0 bytes)")
    return content
