"""Where pixels come from, and which files hold them."""

from abc import ABC, abstractmethod
from pathlib import Path

from raterseg.arrays import Array
from raterseg.errors import RatersegError

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".gif")
NIFTI_SUFFIXES = (".nii.gz", ".nii")
VOLUME_SUFFIXES = (*NIFTI_SUFFIXES, ".nrrd", ".nhdr", ".mha", ".mhd")
SLICER_SUFFIX = ".seg.nrrd"
DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
SUFFIXES = (*PICTURE_SUFFIXES, *VOLUME_SUFFIXES, *DICOM_SUFFIXES)


class Derived(ABC):
    """Pixels that are worked out from a file rather than stored in it, such as a filled polygon."""

    path: Path

    @abstractmethod
    def render(self) -> Array: ...


Source = Path | Array | Derived


class UnreadableError(RatersegError):
    """One file cannot be used. The others may be fine."""

    def __init__(self, source: Source, cause: str) -> None:
        super().__init__(f"{file_of(source) or 'an array'}: {cause}")
        self.cause = cause


def file_of(source: Source) -> Path | None:
    return source if isinstance(source, Path) else source.path if isinstance(source, Derived) else None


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
