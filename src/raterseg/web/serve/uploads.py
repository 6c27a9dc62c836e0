"""Files that clients send. Each is on the disk only while it is read."""

import shutil
import tempfile
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

from fastapi import Request
from starlette.datastructures import Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from raterseg.core.errors import RatersegError
from raterseg.core.sources import DICOM_SUFFIXES, NIFTI_SUFFIXES, PICTURE_SUFFIXES, UnreadableError

LARGEST_UPLOAD = 1 << 30
# Not MetaImage or a detached NRRD, whose headers can name any file of the server as their voxels.
_SUFFIXES = (*NIFTI_SUFFIXES, ".nrrd", *DICOM_SUFFIXES, *PICTURE_SUFFIXES)


@contextmanager
def received(files: Sequence[UploadFile]) -> Iterator[Path]:
    """One file, or the folder of a DICOM series. Errors name it as its sender does."""
    names = [PureWindowsPath(file.filename or "").name for file in files]
    if not files:
        raise RatersegError("No file came. Send one, or the files of one DICOM series.")
    suffixes = [_suffix(names[0])] if len(files) == 1 else [".dcm"] * len(files)
    with tempfile.TemporaryDirectory(prefix="raterseg-upload-") as folder:
        paths = [Path(folder, f"{number}{suffix}") for number, suffix in enumerate(suffixes)]
        try:
            for file, path in zip(files, paths, strict=True):
                with file.file, path.open("wb") as copy:
                    shutil.copyfileobj(file.file, copy)
            if suffixes[0] == ".nrrd":
                _check_attached(paths[0])
            yield paths[0] if len(paths) == 1 else Path(folder)
        except UnreadableError as error:
            raise RatersegError(f"{names[0]}: {error.cause}.") from error


async def session_files(request: Request) -> list[UploadFile]:
    """Once logged in, MONAI Label's client sends these under its previous request's content type. The body tells."""
    chunks, first = request.stream(), b""
    async for chunk in chunks:
        if len(first := first + chunk) > 200:
            break

    async def whole() -> AsyncGenerator[bytes, None]:
        yield first
        async for chunk in chunks:
            yield chunk

    boundary = first[:200].partition(b"\r\n")[0].removeprefix(b"--").decode("latin-1")
    headers = Headers({"content-type": f'multipart/form-data; boundary="{boundary}"'})
    try:
        form = await MultiPartParser(headers, whole(), max_files=5000).parse()
    except (MultiPartException, ValueError) as error:
        raise RatersegError(
            "That is no upload. Send the image as multipart/form-data, in the field 'files'."
        ) from error
    return [file for file in form.getlist("files") if isinstance(file, UploadFile)]


def _suffix(name: str) -> str:
    if suffix := next((suffix for suffix in _SUFFIXES if name.lower().endswith(suffix)), None):
        return suffix
    raise RatersegError(f"{name}: this kind of file cannot be uploaded. Send one of {', '.join(_SUFFIXES)}.")


def _check_attached(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(1 << 22)
    header, end, _ = start.replace(b"\r\n", b"\n").partition(b"\n\n")
    if not end or b"datafile:" in b"".join(header.lower().split()):
        raise UnreadableError(path, "does not hold its own voxels. Save it as a single .nrrd or .nii.gz file")
