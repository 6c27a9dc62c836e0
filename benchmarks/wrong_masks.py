"""Keep one mask per image, spoil 5% of them, and see where `audit --learn` and cleanlab's score rank those.

    pip install cleanlab
    python benchmarks/wrong_masks.py DATA [--minutes 5 | --steps N] [--draws 1]

A mild fault shifts a mask by a quarter of its diameter, or halves or doubles its size. A severe one does so twice. In
both, as many masks are cut in half, and as many swapped for the mask of an image that is left out of the set.
The models learn from the first draw of mild faults. The data set's files are not changed.
"""

import math
import shutil
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from figures import record
from judging import Learned, described, in_top_tenth, parse
from scipy import ndimage
from sklearn.metrics import average_precision_score

import raterseg
from raterseg.core.arrays import Mask
from raterseg.core.sources import file_of
from raterseg.data.cases import Case
from raterseg.io.formats import write_map
from raterseg.storage.tables import write_table

FAULTS = ("shifted", "swapped", "shrunk", "grown", "halved")
SHARE = 0.05


def spoil(mask: Mask, fault: str, times: int, foreign: Mask, rng: np.random.Generator) -> Mask:
    direction, size = rng.normal(size=mask.ndim), mask.sum()
    direction /= np.linalg.norm(direction)
    if fault == "shifted":
        diameter = 2 * math.sqrt(size / math.pi) if mask.ndim == 2 else math.cbrt(6 * size / math.pi)
        return ndimage.shift(mask, np.rint(times * diameter / 4 * direction), order=0)
    if fault == "swapped":
        return ndimage.zoom(foreign, np.divide(mask.shape, foreign.shape), order=0)
    if fault == "shrunk":
        depth = ndimage.distance_transform_edt(np.pad(mask, 1))[(slice(1, -1),) * mask.ndim]
        return depth > np.quantile(depth[mask], 1 - 0.5**times)
    if fault == "grown":
        distance = ndimage.distance_transform_edt(~mask)
        return distance <= np.quantile(distance, min(2**times * size / mask.size, 1))
    along = np.tensordot(direction, np.indices(mask.shape), 1)
    return mask & (along > np.median(along[mask]))


def write_draw(
    data: raterseg.Dataset, outside: Sequence[Case], times: int, rng: np.random.Generator, folder: Path
) -> list[str]:
    """A manifest with one mask of each image. Returns each one's fault, which is in one of its structures."""
    faults, rows, foreign = [""] * len(data), [], iter(rng.permutation(len(outside)))
    for number, index in enumerate(rng.permutation(len(data))[: round(SHARE * len(data))], start=rng.integers(5)):
        faults[index] = FAULTS[number % len(FAULTS)]
    for index, (case, fault) in enumerate(zip(data.cases, faults, strict=True)):
        kept = rng.integers(len(case.annotations))
        path = file_of(case.annotations[kept].source)
        if fault:
            masks, structure = data.read_masks(case)[kept], rng.integers(len(data.structures))
            other = data.read_masks(outside[next(foreign) if fault == "swapped" else 0])[0, structure]
            spoiled = spoil(masks[structure], fault, times, other, rng)
            masks &= ~(spoiled & ~masks[structure])
            masks[structure] = spoiled
            path = write_map(folder, str(index), data.structures.to_picture(masks), case.grid)
        rows.append((file_of(case.source), path, case.annotations[kept].rater or "", case.group or ""))
    write_table(folder / "manifest.csv", ("image", "mask", "rater", "group"), rows)
    if data.location and (config := data.location.with_name("dataset.toml")).exists():
        shutil.copy(config, folder)
    return faults


def main() -> None:
    arguments = parse(__doc__)
    whole = raterseg.load_dataset(Path(arguments.data).resolve())
    rng, learned = np.random.default_rng(arguments.seed), Learned(arguments)
    outside = [whole.cases[index] for index in rng.permutation(len(whole))[: math.ceil(SHARE * len(whole) / 5) + 1]]
    data = whole.with_cases(case for case in whole.cases if case not in outside)
    for times, strength in ((1, "Mild"), (2, "Severe")):
        planted, found, precisions = Counter[str](), defaultdict(Counter[str]), defaultdict(list)
        flagged, reasons = Counter[bool](), defaultdict(Counter[str])
        for _ in range(arguments.draws):
            with tempfile.TemporaryDirectory() as folder:
                faults = np.array(write_draw(data, outside, times, rng, Path(folder)))
                started = time.monotonic()
                drawn = raterseg.load_dataset(folder)
                result = learned.audit(drawn, started)
                for name, scores in learned.scores(drawn, result).items():
                    found[name].update(filter(None, faults[in_top_tenth(scores)]))
                    precisions[name].append(average_precision_score(faults != "", scores))
            planted.update(filter(None, faults))
            fault_of = dict(zip(drawn.cases, faults.tolist(), strict=True))
            for mask in result.suspicious:
                flagged[bool(fault_of[mask.case])] += 1
                reasons[fault_of[mask.case] or "unspoiled"][mask.kind] += 1
        print(f"\n{strength}: {planted.total()} spoiled masks in {arguments.draws} draws of {len(data)}")
        for name, hits in found.items():
            kinds = ", ".join(f"{fault} {hits[fault]}/{planted[fault]}" for fault in FAULTS)
            figures = f"{hits.total() / planted.total():.1%}, average precision {np.mean(precisions[name]):.2f}"
            print(f"{name:14} in the top tenth {figures} ({kinds})")
        if times == 1:
            shares = {name: f"{hits.total() / planted.total():.0%}" for name, hits in found.items()}
            record("wrong-masks", described(arguments), {"Faults": str(planted.total()), **shares})
        others = arguments.draws * len(data) - planted.total()
        print(f"Suspicious: {flagged[True] / planted.total():.1%} of them, {flagged[False] / others:.1%} of the rest")
        for fault, kinds in sorted(reasons.items()):
            print(f"  {fault}: {', '.join(f'{kind} {count}' for kind, count in kinds.most_common())}")


if __name__ == "__main__":
    main()
