"""The cost of reading and writing a radiotherapy case: python benchmarks/structure_sets.py FOLDER

It writes a synthetic 512×512×150 CT with 20 structures by each of three raters to the new FOLDER.
"""

import resource
import sys
import time
from pathlib import Path

import numpy as np
import pydicom
from pydicom.uid import CTImageStorage, generate_uid

import raterseg
from raterseg.data.outputs import write_segmentation
from raterseg.io.on_grid import read_volume

SHAPE, STRUCTURES, RATERS = (150, 512, 512), 20, ("rater1", "rater2", "rater3")


def write_series(folder: Path) -> None:
    folder.mkdir(parents=True)
    tags = {name: generate_uid() for name in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")}
    for index in range(SHAPE[0]):
        file = pydicom.Dataset()
        file.set_pixel_data(np.zeros(SHAPE[1:], np.int16), "MONOCHROME2", 16)
        file.update({**tags, "SOPClassUID": CTImageStorage, "Modality": "CT", "PixelSpacing": [1, 1]})
        file.update({"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "ImagePositionPatient": [0, 0, 2.5 * index]})
        file.save_as(folder / f"{index}.dcm", enforce_file_format=True)


def organs(margin: int) -> dict[str, np.ndarray]:
    rng, masks = np.random.default_rng(0), {}
    for number in range(STRUCTURES):
        radius, corner = int(rng.integers(8, 45)) + margin, rng.integers(0, (100, 400, 400))
        depth, row, column = np.ogrid[-radius : radius + 1 : 2.5, -radius : radius + 1, -radius : radius + 1]
        ball = depth**2 + row**2 + column**2 < radius**2
        masks[f"organ {number}"] = np.zeros(SHAPE, bool)
        masks[f"organ {number}"][tuple(map(slice, corner, corner + ball.shape))] = ball
    return masks


def report(step: str, start: float) -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{step}: {time.process_time() - start:.1f} CPU seconds, {peak:.2f} GB at most so far")
    return time.process_time()


def main(folder: Path) -> None:
    study, series = folder / "study", folder / "study/ct"
    write_series(series)
    grid = read_volume(series).grid
    for margin, rater in enumerate(RATERS):
        write_segmentation(study, rater, "rtstruct", organs(margin), series, grid, algorithm=rater, automatic=False)
    start = time.process_time()
    data = raterseg.scan(study).data
    start = report("Reading the series and three structure sets", start)
    for format in ("rtstruct", "seg.nrrd", "dicom-seg"):
        raterseg.fuse(data, folder / format, format=format)
        start = report(f"Fusing to {format}", start)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
