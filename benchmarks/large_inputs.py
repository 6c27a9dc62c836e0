"""Run every command on generated inputs: a very large photograph and a very large CT with three masks each, and a CT
with four raters' label maps of 20 organs.

python benchmarks/large_inputs.py
"""

import argparse
import multiprocessing
import sys
import tempfile
from pathlib import Path

from measure import measure

SHAPES = {"photograph": (4499, 6748), "ct": (1000, 512, 512), "organs": (200, 512, 512)}
ORGANS = 20


def generate(folder: Path, shape: tuple[int, ...]) -> None:
    import nibabel
    import numpy as np
    from PIL import Image

    def save(name: str, values: np.ndarray) -> None:
        if len(shape) == 3:
            nibabel.Nifti1Image(values.T, np.diag([0.7, 0.7, 0.6, 1])).to_filename(folder / f"{name}.nii.gz")
        else:
            Image.fromarray(values).save(folder / f"{name}.{'jpg' if name == 'image' else 'png'}")

    folder.mkdir()
    if shape == SHAPES["organs"]:
        # From a lens to a liver, spread over the whole scan.
        rng, places = np.random.default_rng(0), np.array(list(np.ndindex(3, 3, 3)))
        centres, radii = (rng.permutation(places)[:ORGANS] + 0.5) / 3, np.geomspace(0.02, 0.15, ORGANS)
        labels = np.zeros((5, *shape), np.uint8)
        for label, (centre, radius) in enumerate(zip(centres, radii, strict=True), start=1):
            spans = [
                np.arange(int((x - 0.165) * side), int((x + 0.165) * side))
                for x, side in zip(centre, shape, strict=True)
            ]
            squares = sum((axis / side - x) ** 2 for axis, side, x in zip(np.ix_(*spans), shape, centre, strict=True))
            for drawn, factor in zip(labels, (1, 0.92, 0.98, 1.03, 1.08), strict=True):
                drawn[tuple(slice(span[0], span[-1] + 1) for span in spans)][squares < (factor * radius) ** 2] = label
        tissue = np.append(-100, 25 * rng.permutation(ORGANS)).astype(np.int16)
        save("image", tissue[labels[0]] + rng.integers(-20, 20, shape, np.int16))
        for number, drawn in enumerate(labels[1:], start=1):
            save(f"rater{number}", drawn)
        return
    distances = sum(axis**2 for axis in np.ix_(*(np.linspace(-1, 1, side, dtype=np.float32) for side in shape)))
    image = np.random.default_rng(0).integers(0, 60, shape, np.uint8) + np.uint8(120) * (distances < 0.16)
    save("image", image.astype(np.int16) * 8 - 1000 if len(shape) == 3 else np.dstack([image, image // 2, image // 3]))
    for number, radius in enumerate((0.38, 0.4, 0.42), start=1):
        save(f"rater{number}", (distances < radius**2).view(np.uint8))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=SHAPES)
    parser.add_argument("--steps", type=int, default=200, help="Of the training.")
    options = parser.parse_args()
    for kind in [options.only] if options.only else SHAPES:
        with tempfile.TemporaryDirectory() as temporary:
            data, model = Path(temporary, "data"), Path(temporary, "train")
            # In a process of its own, or its memory would count towards the commands' peak.
            writer = multiprocessing.Process(target=generate, args=(data, SHAPES[kind]))
            writer.start()
            writer.join()
            commands = {
                "audit": [data],
                "fuse": [data],
                "train": [data, "--steps", options.steps, "--no-pretrained"],
                "predict": [model, data],
                "evaluate": [model, data, "--split", "all"],
            }
            for name, arguments in commands.items():
                command = [sys.executable, "-m", "raterseg", name, *arguments, "-q", "-o", Path(temporary, name)]
                print(f"{kind}, {name}: {measure(list(map(str, command)), quiet=True)}", flush=True)


if __name__ == "__main__":
    main()
