"""The accuracy of `train` in a given time, from few images and from all. Results are added to `results.csv`.

    python benchmarks/accuracy.py cells --images 5 --minutes 1 --seeds 3
    python benchmarks/accuracy.py cells --images 5 --minutes 1 --model "U-Net on fused masks"
    python benchmarks/tables.py

Each run is the whole command, so run nothing beside it. With `--images`, the seed draws that many from the train split,
and there are no validation images. Scores are on the test split.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import raterseg
from raterseg.storage.tables import write_table

RESULTS = Path(__file__).with_name("results.csv")
_FUSED, _RESNET = ("--method", "mv-unet", "--option", "dice_weight=1"), ("--encoder", "resnet18.a1_in1k")
MODELS = {
    "Default": (),
    "Default on ResNet-18": _RESNET,
    "Default on SAM 2.1": ("--encoder", "sam2.1-hiera-tiny"),
    "U-Net on fused masks": _FUSED,
    "ResNet-18 U-Net on fused masks": (*_FUSED, *_RESNET),
}


def with_few_images(data: Path, count: int, seed: int, folder: Path) -> Path:
    with (data / "manifest.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "train"]
    chosen = set(np.random.default_rng(seed).choice(sorted({row["image"] for row in rows}), count, replace=False))
    kept = [row | {key: data / row[key] for key in ("image", "mask")} for row in rows if row["image"] in chosen]
    folder.mkdir()
    write_table(folder / "manifest.csv", list(rows[0]), [list(row.values()) for row in kept])
    for config in data.glob("dataset.toml"):
        (folder / config.name).write_bytes(config.read_bytes())
    return folder


def measure(
    data: Path, images: int | None, minutes: float, name: str, seed: int, keep: Path | None
) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(keep or scratch, f"seed-{seed}")
        given = with_few_images(data, images, seed, Path(scratch, "data")) if images else data
        flags = ["-o", folder, "--minutes", minutes, "--seed", seed, "--quiet", *MODELS[name]]
        command = [sys.executable, "-m", "raterseg", "train", given, *flags]
        subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
        model = raterseg.load_model(folder)
    structure, scores = list(raterseg.evaluate(model, data).structures.items())[-1]
    has_objects = scores.main_measure == "object_f1"
    return {
        "data": data.name + f" {structure}" * (len(model.structures) > 1),
        "images": images or "all",
        "minutes": f"{minutes:g}",
        "model": name,
        "seed": seed,
        "steps": model.history[-1].step,
        "dice": round(scores.per_rater_dice.value, 4),
        "object_f1": round(scores.object_f1.value, 4) if has_objects else "",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", help="The name of a set in RATERSEG_DATA, or a folder.")
    parser.add_argument("--images", type=int)
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--model", choices=MODELS, default="Default")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="A folder for the models.")
    given = parser.parse_args()
    data = Path(os.environ.get("RATERSEG_DATA", ""), given.data).resolve()
    for seed in range(given.seeds):
        row, is_first = measure(data, given.images, given.minutes, given.model, seed, given.keep), not RESULTS.exists()
        print(row, flush=True)
        with RESULTS.open("a", newline="", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerows([row] * is_first + [row.values()])


if __name__ == "__main__":
    main()
