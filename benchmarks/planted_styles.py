"""Does `--styles auto` find the number of styles planted in generated masks whose names are hidden?

    python benchmarks/planted_styles.py --seeds 5

Two of the styles have equal areas: one leaves out a lobe, and the other a rim. AS² says whether each is recovered.
"""

import argparse
from statistics import fmean

import numpy as np

import raterseg
from raterseg.data.synthetic import PLANTED, draw_lobed_case
from raterseg.inference.allocator import keep_freed_memory

SPLITS = ["train"] * 84 + ["val"] * 16 + ["test"] * 20


def planted(count: int, masks: int, seed: int) -> raterseg.Dataset:
    """`masks` per image, in different styles as far as there are any."""
    rng = np.random.default_rng([seed, count])
    images, drawn = [], []
    for _ in SPLITS:
        styles = np.resize(rng.permutation(PLANTED[count]), masks).tolist()
        image, outlines = draw_lobed_case(rng, 64, styles)
        images.append(image)
        drawn.append(
            {f"{style} {n // count}": mask for n, (style, mask) in enumerate(zip(styles, outlines, strict=True))}
        )
    return raterseg.dataset_from_arrays(images, drawn, splits=SPLITS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--masks", type=int, default=3, help="per image")
    parser.add_argument("--steps", type=int, default=300)
    arguments = parser.parse_args()
    keep_freed_memory()
    print("| Planted | Seed | Found | Mean AS² | Held-out error by number of styles |\n|---|---|---|---|---|")
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
        for count in PLANTED:
            data = planted(count, arguments.masks, seed)
            model = raterseg.train(
                data, ignore_raters=True, steps=arguments.steps, size=64, patches=False, seed=seed, verbose=False
            )
            styles = raterseg.evaluate(model, data).structures["foreground"].styles
            alignment = f"{fmean(group.as2 for group in styles.groups):.2f}" if styles else "-"
            errors = " ".join(f"{error:.3f}" for error in model.card.style_errors.values())
            print(f"| {count} | {seed} | {len(model.variants)} | {alignment} | {errors} |", flush=True)


if __name__ == "__main__":
    main()
