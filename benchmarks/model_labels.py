"""What a model does for labels: ranges of measurements, `fuse --model`, unfamiliar images and `train --from`.

python benchmarks/model_labels.py sizes DATA
python benchmarks/model_labels.py ranges MODEL DATA
python benchmarks/model_labels.py fuse MODEL DATA
python benchmarks/model_labels.py unfamiliar DATA DATA ...
python benchmarks/model_labels.py continue DATA --steps 400
"""

import argparse
import json
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, compress
from pathlib import Path

import numpy as np

import raterseg
from raterseg.data.cases import rater_indices
from raterseg.fusion.merging import fused_masks
from raterseg.metrics.intervals import estimate_mean
from raterseg.metrics.overlap import dice
from raterseg.model.calibration.blend import Blend

_FOREIGN_IMAGES, _SPOILED_IMAGES, _ORDINARY_IMAGES = 40, 10, 200


def sizes(folder: Path) -> None:
    """Every pair of an image's masks is fused. No model takes part, so all splits count."""
    data, rows = raterseg.load_dataset(folder), defaultdict(list)
    for case in data.cases:
        for pair in (replace(case, annotations=two) for two in combinations(case.annotations, 2)):
            means = {drawn.structure: drawn.masks.sum() / 2 for drawn in data.structure_masks(pair)}
            for method in ("midway", "majority"):
                for index, mask in fused_masks(data, pair, method).items():
                    if means[index]:
                        rows[data.structures.names[index], method].append((mask.values.sum() / means[index], case.unit))
    for (name, method), found in rows.items():
        print(f"{name}, {method}: {estimate_mean(*zip(*found, strict=True)):.3f} of the two masks' mean size")


def ranges(model: Path, data: Path, split: str) -> None:
    scores = raterseg.evaluate(raterseg.load_model(model), data, split=split)
    for name, structure in scores.structures.items():
        for column, each in structure.measurements.items():
            widths = f"width {each.width:.4g}, fixed margin {each.fixed_margin_width:.4g}"
            print(f"{name}, {column}: coverage {each.coverage:.3f}, {widths}")


def fuse(model: Path, data: Path, split: str) -> None:
    """Each mask is fused alone with the model, and scored against the consensus of the other raters.

    For each half of the split, the model earns its weight on the other half and on the validation images.
    """
    loaded, whole, rows = raterseg.load_model(model), raterseg.load_dataset(data), defaultdict(list)
    scored = whole.subset(split).cases
    for half in (0, 1):
        weighed = with_weights(loaded, whole.with_cases([*whole.subset("val").cases, *scored[1 - half :: 2]]))
        for row in range(whole.most_masks):
            cases = [case for case in scored[half::2] if row < len(case.annotations)]
            given = whole.only(case.annotations[row] for case in cases)
            with tempfile.TemporaryDirectory() as folder:
                refined = raterseg.load_dataset(raterseg.fuse(given, folder, model=weighed))
                for case, *results in zip(cases, given, refined, strict=True):
                    raters = np.array(rater_indices(case.annotations))
                    rest = replace(case, annotations=tuple(compress(case.annotations, raters != raters[row])))
                    for index, agreed in fused_masks(whole, rest).items():
                        scores = (dice(each.masks[0, index], agreed.whole()) for each in results)
                        rows[whole.structures.names[index]].append((case.unit, *scores))
    for name, found in rows.items():
        units, before, after = map(np.array, zip(*found, strict=True))
        print(f"{name}: {before.mean():.3f} to {after.mean():.3f}, gain {estimate_mean(after - before, units):+.3f}")


def with_weights(model: raterseg.Model, data: raterseg.Dataset) -> raterseg.Model:
    """Stored with the model, so that they are not measured again for every mask."""
    with tempfile.TemporaryDirectory() as folder:
        provenance = raterseg.fuse(data, folder, model=model).with_name("provenance.json")
        earned = json.loads(provenance.read_text(encoding="utf-8"))["model"]["blends"]
    print(earned)
    return replace(model, card=model.card.calibrated(blends=tuple(Blend(**each) for each in earned.values())))


def spoiled(image: raterseg.Image, rng: np.random.Generator) -> Iterator[tuple[str, raterseg.Image]]:
    values, top = image.values, float(image.values.max())
    yield "blank", replace(image, values=np.full_like(values, rng.choice([0, top / 2, top])))
    yield "noise", replace(image, values=(top * rng.random(values.shape)).astype(values.dtype))
    yield "too dark", replace(image, values=(values / 16).astype(values.dtype))
    yield "too bright", replace(image, values=values.astype(np.float32) * 16)


def unfamiliar(folders: list[Path], split: str) -> None:
    """The network has no say in this, so one step of training is enough."""
    sets, rng = {folder.name: raterseg.load_dataset(folder) for folder in folders}, np.random.default_rng(0)

    def some(data: raterseg.Dataset, count: int) -> list[raterseg.Image]:
        cases = data.subset(split).cases
        return [data.read_image(cases[index]) for index in rng.permutation(len(cases))[:count]]

    foreign = {name: some(data, _FOREIGN_IMAGES) for name, data in sets.items()}
    for name, data in sets.items():
        model = raterseg.train(data, method="naive", encoder="test_resnet", pretrained=False, steps=1, verbose=False)
        groups = defaultdict(list, {"its own": some(data, _ORDINARY_IMAGES)})
        groups |= {
            other: foreign[other] for other in sets if other != name and sets[other].dimensions == data.dimensions
        }
        for image in foreign[name][:_SPOILED_IMAGES]:
            for kind, changed in spoiled(image, rng):
                groups[kind].append(changed)
        marked = {kind: [model.predict(image).unfamiliar for image in images] for kind, images in groups.items()}
        print(f"{name}:", ", ".join(f"{kind} {sum(marks)}/{len(marks)}" for kind, marks in marked.items()), flush=True)


def go_on(folder: Path, steps: int, seed: int) -> None:
    """The first model lacks half of the training images, and the last rater."""
    data = raterseg.load_dataset(folder)
    late = set(data.subset("train").cases[1::2])
    early = data.with_cases(case for case in data.cases if case not in late).without_raters(data.raters[-1:])
    asked = {"seed": seed, "verbose": False}
    first = raterseg.train(early, steps=steps, **asked)
    models = {
        "first": lambda: first,
        "going on": lambda: raterseg.train(data, from_model=first, steps=steps // 4, **asked),
        "afresh": lambda: raterseg.train(data, steps=steps, **asked),
        "afresh, a quarter of the steps": lambda: raterseg.train(data, steps=steps // 4, **asked),
    }
    for name, make in models.items():
        model = make()
        for split in ("val", "test"):
            for structure, scores in raterseg.evaluate(model, data, split=split).structures.items():
                print(
                    f"{name}, {split}, {structure}: Average {scores.average:.3f}, Mean Voting {scores.mean_voting:.3f}",
                    flush=True,
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("question", choices=["sizes", "ranges", "fuse", "unfamiliar", "continue"])
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--split", default="test")
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    warnings.simplefilter("ignore", raterseg.RatersegWarning)
    if given.question == "sizes":
        sizes(given.paths[0])
    elif given.question == "unfamiliar":
        unfamiliar(given.paths, given.split)
    elif given.question == "continue":
        go_on(given.paths[0], given.steps, given.seed)
    else:
        {"ranges": ranges, "fuse": fuse}[given.question](*given.paths, given.split)
