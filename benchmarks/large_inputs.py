"""Run every command on one very large photograph and one very large CT, both generated, with three masks each.

python benchmarks/large_inputs.py
"""

import argparse
import multiprocessing
import sys
import tempfile
from pathlib import Path

from measure import measure

SHAPES = {"photograph": (4499, 6748), "ct": (1000, 512, 512)}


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
    distances = sum(axis**2 for axis in np.ix_(*(np.linspace(-1, 1, side, dtype=np.float32) for side in shape)))
    image = np.random.default_rng(0).integers(0, 60, shape, np.uint8) + np.uint8(120) * (distances < 0.16)
    save("image", image.astype(np.int16) * 8 - 1000 if len(shape) == 3 else np.dstack([image, image // 2, image // 3]))
    for number, radius in enumerate((0.38, 0.4, 0.42), start=1):
        save(f"rater{number}", (distances < radius**2).view(np.uint8))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=SHAPES)
    only = parser.parse_args().only
    for kind in [only] if only else SHAPES:
        with tempfile.TemporaryDirectory() as temporary:
            data, model = Path(temporary, "data"), Path(temporary, "train")
            # In a process of its own, or its memory would count towards the commands' peak.
            writer = multiprocessing.Process(target=generate, args=(data, SHAPES[kind]))
            writer.start()
            writer.join()
            commands = {
                "audit": [data],
                "fuse": [data],
                "train": [data, "--steps", 60, "--no-pretrained"],
                "predict": [model, data],
                "evaluate": [model, data, "--split", "all"],
            }
            for name, arguments in commands.items():
                command = [sys.executable, "-m", "raterseg", name, *arguments, "-q", "-o", Path(temporary, name)]
                print(f"{kind}, {name}: {measure(list(map(str, command)), quiet=True)}", flush=True)


if __name__ == "__main__":
    main()
