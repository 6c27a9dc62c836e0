"""Folders that are generated from a known manifest, and how a reading compares with that."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage

from raterseg.core.sources import bare_case, files_of
from raterseg.discovery.detect import find_layout
from raterseg.discovery.question import Question
from tests.helpers import save

SIDE = 48
_ROWS, _COLUMNS = np.indices((SIDE, SIDE))


class Scene:
    """One case: two objects side by side, a smaller one in the first, and a way to draw each a little differently."""

    def __init__(self, rng):
        self.rng = rng
        turn = rng.uniform(0, 2 * np.pi)
        places = [SIDE / 2 + 11 * np.array([np.cos(turn + at), np.sin(turn + at)]) for at in (0, 2.1, 4.2)]
        self.shapes = {"a": (places[0], 8.5), "b": (places[1], 5), "c": (places[2], 4), "inner": (places[0], 4)}

    def drawn(self, shape="a"):
        (row, column), radius = self.shapes[shape]
        angle = np.arctan2(_ROWS - row, _COLUMNS - column)
        waves = sum(self.rng.normal(0, 0.06) * np.cos(n * angle + self.rng.uniform(0, 7)) for n in range(5))
        return np.hypot(_ROWS - row, _COLUMNS - column) < radius * (1 + waves)

    def image(self):
        return (self.rng.integers(40, 160, (SIDE, SIDE)) + 60 * self.drawn()).astype(np.uint8)


@dataclass
class Study:
    root: Path
    rng: np.random.Generator
    truth: dict = field(default_factory=dict)
    """Each mask's image files or case, rater, structure, and whether it is a piece."""
    masks: dict = field(default_factory=dict)

    def write(self, name, pixels):
        pixels = pixels * np.uint8(255) if pixels.dtype == bool else pixels
        if name.endswith((".nii", ".nii.gz")):
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            nibabel.Nifti1Image(np.dstack([pixels] * 3), np.eye(4)).to_filename(self.root / name)
        else:
            save(self.root / name, pixels)

    def case(self, files, **names):
        """`files` maps each path to `image`, a decoy's kind, or a mask's `rater/structure/shape`."""
        scene, drawn = Scene(self.rng), []
        paths = {path.format(**names): role for path, role in files.items()}
        images = frozenset(path for path, role in paths.items() if role == "image") or str(names)
        for path, role in paths.items():
            if "/" in role:
                rater, structure, shape = role.split("/")
                drawn.append(scene.drawn(shape.rstrip("+")))
                self.truth[path] = images, rater, structure, shape.endswith("+")
            self.write(path, drawn[-1] if "/" in role else _OTHERS[role](scene, drawn))

    def gives(self, layout):
        """Whether it has the right masks with the right images, and a name for each rater and structure alone."""
        found = {row.mask_name: row for row in layout.rows}
        if set(found) != set(self.truth):
            return False
        names = set()
        for mask, (images, rater, structure, is_piece) in self.truth.items():
            row = found[mask]
            own = frozenset(map(layout.listing.relative, files_of(row.image)))
            if bool(row.piece) != is_piece or not (bare_case(row.image) if isinstance(images, str) else own == images):
                return False
            if not (_means(row.rater, rater) and _means(row.structure, structure)):
                return False
            names |= {(0, images, own), (1, rater, row.rater), (2, structure, row.structure)}
        return len(names) == len({name[:2] for name in names}) == len({name[::2] for name in names})

    def outcome(self):
        """`read`, `misread`, `asked` if the first option is right, `offered` if another is, or else `refused`."""
        try:
            return "read" if self.gives(find_layout([self.root])) else "misread"
        except Question as question:
            right = [self.gives(find_layout([self.root], each.patterns, each.images)) for each in question.options]
            return "asked" if right[:1] == [True] else "offered" if any(right) else "refused"


def _means(found, meant):
    return (
        re.sub(r"[\W_]", "", meant.lower()) in re.sub(r"[\W_]", "", found.lower())
        if found and meant
        else not (found or meant)
    )


_OTHERS = {
    "image": lambda scene, drawn: scene.image(),
    "photo": lambda scene, drawn: scene.image(),
    "preview": lambda scene, drawn: np.dstack([scene.image(), scene.image(), np.uint8(200) * scene.drawn()]),
    "thumbnail": lambda scene, drawn: scene.image()[::2, ::2],
    "view": lambda scene, drawn: np.hypot(_ROWS - SIDE / 2, _COLUMNS - SIDE / 2) < 23,
    "majority": lambda scene, drawn: np.mean(drawn, axis=0) >= 0.5,
    "union": lambda scene, drawn: np.any(drawn, axis=0),
    "mean": lambda scene, drawn: (255 * np.mean(drawn, axis=0)).astype(np.uint8),
    "joined": lambda scene, drawn: np.max([mask * np.uint8(at) for at, mask in enumerate(drawn, 1)], axis=0),
    "margin": lambda scene, drawn: ndimage.binary_dilation(drawn[-1]),
    "again": lambda scene, drawn: drawn[-1],
    "another": lambda scene, drawn: scene.drawn(),
    "elsewhere": lambda scene, drawn: scene.drawn("c"),
    "around": lambda scene, drawn: np.hypot(*(np.indices((SIDE, SIDE)).T - scene.shapes["a"][0]).T) < 15,
}


def random_study(root, seed):
    """With names that say nothing, in one of many layouts, and often with a decoy."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    def word():
        return "".join(rng.choice(list("bdfgkmnpstvz")) + rng.choice(list("aeiou")) for _ in range(3)) + "x"

    raters = [word() for _ in range(pick(1, 2, 2, 3, 3, 4))]
    shapes = pick(["a"], ["a"], ["a"], ["a", "b"], ["a", "inner"], ["a", "b", "inner"], ["a+", "b+", "c+"])
    structures = {word(): shape for shape in shapes}
    pictures, masks, join, suffix = word(), word(), pick("_", "-", "."), pick(".png", ".png", ".tif", ".nii.gz")
    fields = ["{rater}"] * (len(raters) > 1) + ["{structure}"] * (len(shapes) > 1)
    fields = list(rng.permutation(fields)) or [word()]
    image, mask = pick(
        (f"{pictures}/{{case}}", "/".join([masks, *fields, "{case}"])),
        (f"{pictures}/{{case}}", "/".join([join.join(fields), "{case}"])),
        (f"{pictures}/{{case}}", f"{masks}/" + join.join(["{case}", *fields])),
        (f"{pictures}/{{case}}", f"{fields[0]}/" + join.join([*fields[1:], "{case}"])),
        (f"{{case}}/{pictures}", "/".join(["{case}", *fields])),
        ("{case}/{case}", "{case}/" + join.join(["{case}", *fields])),
        ("{case}", join.join(["{case}", *fields])),
        (f"{{split}}/{pictures}/{{case}}_{{split}}", "/".join(["{split}", *fields, "{case}"])),
        (f"{pictures}/{{site}}/{{case}}", "/".join([*fields, "{site}", "{case}"])),
    )
    decoys = [None, None, None, "view", "thumbnail", "preview"]
    decoys += ["majority", "union", "mean", "elsewhere", "around"] * (len(raters) > 2 and len(shapes) == 1)
    decoy, decoy_name, stem = pick(*decoys), word(), pick("{:03}", "{}", "id{}", f"{word()}_{{:02}}", None)
    study, sites = Study(root, rng), [word(), word()]
    for number in range(1, pick(3, 4, 6) + 1):
        files = {image + suffix: "image"}
        for rater in raters[: -1 if number == 2 and raters[2:] else None]:
            for structure, shape in structures.items():
                name = f"{rng.integers(1 << 40):x}" if shape.endswith("+") else structure
                path = mask.replace("{rater}", rater).replace("{structure}", name) + suffix
                files[path] = (
                    f"{rater * (len(raters) > 1)}/{structure * (shapes[1:] != [] and '+' not in shape)}/{shape}"
                )
        if decoy and (suffix != ".nii.gz" or decoy != "preview"):
            like = mask if decoy not in ("thumbnail", "preview") else image.replace(pictures, decoy_name)
            path = re.sub(rf"{{rater}}|{{structure}}|{re.escape(fields[0])}", decoy_name, like)
            files[path + f"_{decoy_name}" * (path == image) + suffix] = decoy
        case = stem.format(number + 10 * pick(0, 1)) if stem else word()
        study.case(files, case=case, split=("train", "test")[number % 2], site=sites[number % 2])
    return study
