"""Spoil 5% of a data set's masks, and count how many the audit ranks in its top 10%.

    python benchmarks/spoiled_masks.py DATA

The data set needs one structure, and images of one size. Its files are not changed.
"""

import argparse
from collections import Counter
from dataclasses import replace

import numpy as np
from scipy import ndimage

import raterseg
from raterseg.core.arrays import Mask

FAULTS = ("shift", "swap", "empty", "invert", "erode")


def spoil(mask: Mask, fault: str, foreign: Mask, rng: np.random.Generator) -> Mask:
    if fault == "shift":
        angle, diameter = rng.uniform(0, 2 * np.pi), 2 * np.sqrt(mask.sum() / np.pi)
        return ndimage.shift(mask, diameter / 4 * np.array([np.sin(angle), np.cos(angle)]), order=0)
    if fault == "erode":
        depth = ndimage.distance_transform_edt(mask)
        levels = np.unique(depth)
        return depth > levels[np.argmin([abs((depth > level).sum() - mask.sum() / 2) for level in levels])]
    return {"swap": foreign, "empty": np.zeros_like(mask), "invert": ~mask}[fault]


def trial(data: raterseg.Dataset, seed: int) -> tuple[Counter[str], Counter[str]]:
    """The faults planted, and those found."""
    rng = np.random.default_rng(seed)
    places = [(case, index) for case in data.cases for index in range(len(case.annotations))]
    order = [places[number] for number in rng.permutation(len(places))]
    chosen, spare = order[: round(0.05 * len(places))], iter(order[round(0.05 * len(places)) :])
    changed, faults, taken = {}, {}, []
    for number, (case, index) in enumerate(chosen):
        fault, annotation = FAULTS[number % len(FAULTS)], case.annotations[index]
        other, other_index = next(place for place in spare if place[0] is not case)
        spoiled = spoil(data.read_masks(case)[index, 0], fault, data.read_masks(other)[other_index, 0], rng)
        changed[annotation], faults[annotation.name] = replace(annotation, source=spoiled), fault
        if fault == "swap":  # the mask leaves its own image, so that the search for copies cannot give it away
            taken.append(other.annotations[other_index])
    cases = (replace(case, annotations=tuple(changed.get(m, m) for m in case.annotations)) for case in data.cases)
    ranking = raterseg.audit_dataset(data.with_cases(cases).without(taken)).ranking
    top = {mask.annotation.name for mask in ranking[: len(ranking) // 10]}
    return Counter(faults.values()), Counter(fault for name, fault in faults.items() if name in top)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    arguments = parser.parse_args()
    data = raterseg.load_dataset(arguments.data)
    planted, found = Counter[str](), Counter[str]()
    for seed in arguments.seeds:
        new, hits = trial(data, seed)
        planted, found = planted + new, found + hits
        print(f"seed {seed}: {hits.total()} of {new.total()}")
    print(", ".join(f"{fault} {found[fault]} of {planted[fault]}" for fault in FAULTS))
    print(f"In the top 10%: {found.total()} of {planted.total()} ({found.total() / planted.total():.1%})")


if __name__ == "__main__":
    main()
