"""Outline raters' masks from a box and from clicks, and time a click.

python benchmarks/clicks.py DATA [--split test] [--images 40] [--model MODEL]

Each click is at the centre of the largest error. Each image is played with one of its raters' masks, drawn at random.
The targets on `cells` are 0.86 for a box and 0.90 after three clicks, and on `isic2017` 0.88 and 0.93.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

import raterseg
from raterseg.inference.allocator import keep_freed_memory
from raterseg.inference.clicks.sam import load_sam

CLICKS = 3
OFF = 0.1


def play(
    image: raterseg.Image, drawn: np.ndarray, box: np.ndarray | None, start: np.ndarray | None = None
) -> Iterator[tuple[float, float]]:
    """The Dice and the seconds before any click, and after each."""
    inside, outside = [], []
    for _ in range(1 + CLICKS):
        began = time.perf_counter()
        has_prompt = box is not None or start is not None or inside
        mask = raterseg.segment(image, box, inside, outside, start=start) if has_prompt else np.zeros_like(drawn)
        yield 2 * (mask & drawn).sum() / (mask.sum() + drawn.sum()), time.perf_counter() - began
        missed, extra = (ndimage.distance_transform_edt(np.pad(error, 1)) for error in (drawn & ~mask, mask & ~drawn))
        points, depth = (inside, missed) if missed.max() >= extra.max() else (outside, extra)
        if depth.any():
            points.append(np.subtract(np.unravel_index(depth.argmax(), depth.shape), 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--split", default="test")
    parser.add_argument("--images", type=int, default=40)
    parser.add_argument("--model", help="Also correct this model's consensus.")
    arguments = parser.parse_args()
    keep_freed_memory()
    data, rng = raterseg.load_dataset(arguments.data).subset(arguments.split), np.random.default_rng(0)
    model = arguments.model and raterseg.load_model(arguments.model)
    load_sam()
    played = defaultdict(list)
    for index in rng.permutation(len(data))[: arguments.images]:
        item = data[index]
        if not (masks := [mask for mask in item.masks[:, -1] if mask.any()]):
            continue
        drawn = masks[rng.integers(len(masks))]
        box = np.array([(span.start, span.stop) for span in ndimage.find_objects(drawn.astype(int))[0]]).T
        moved = box + rng.choice([-OFF, OFF], box.shape) * (box[1] - box[0])
        for name, given in (("A box", box), (f"A box, each side {OFF:.0%} off", moved), ("No box", None)):
            played[name].append(list(play(item.image, drawn, given)))
        if model:
            played["The model's"].append(list(play(item.image, drawn, None, model.predict(item.image).consensus[-1])))
    boxed = np.array(played["A box"])
    print(f"Dice of {data.structures.names[-1]} on {len(boxed)} images, after 0 to {CLICKS} clicks (± standard error)")
    for name, results in played.items():
        dice = np.array(results)[..., 0]
        errors = dice.std(axis=0, ddof=1) / np.sqrt(len(dice))
        print(f"  {name:26}", *(f"{a:.3f} ±{b:.3f}" for a, b in zip(dice.mean(axis=0), errors, strict=True)), sep="  ")
    print(f"The box, which encodes the image: {np.median(boxed[:, 0, 1]):.2f} s at the median")
    median, slow = np.percentile(boxed[:, 1:, 1], [50, 95])
    print(
        f"A further click: {median:.3f} s at the median, and {slow:.3f} s at the 95th percentile. The target is 0.15."
    )


if __name__ == "__main__":
    main()
