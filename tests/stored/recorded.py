"""What `record.py` and the tests of each release share."""

import csv
import json
import lzma
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

SMALL = {"encoder": "test_resnet", "pretrained": False, "size": 64, "batch_size": 4, "verbose": False}
MODIFIED = 1_700_000_000
"""A prediction knows its input by size and time."""
ROOT = "/RECORDED"
CORRECTED = ("(/|_)(low|high)$", "/p_(value|holm)$", "rater_range/verdict", "surface_dice", "^/findings")
"""Figures that both releases got wrong. Their intervals and tests did not hold their level, and with them the verdicts
and findings. Their surface Dice was not weighted by area. The means that those go with must stay."""


def outputs(model, image, mask=None):
    """What a model gives for one image, at every fourth pixel."""
    result, sparse = model.predict(image), (..., slice(None, None, 4), slice(None, None, 4))
    found = {
        "probabilities": np.stack([result.probabilities(name) for name in (None, *model.variants)])[sparse],
        "at_half_spread": model.with_spread(0.5).predict(image).probabilities((None, *model.variants)[-1])[sparse],
        "uncertainty": result.uncertainty[sparse],
        "labels": result.labels(),
        "samples": result.sample(2, seed=1),
        "area_range": result.area_range,
        "disagreement": np.array(result.disagreement),
    }
    if model.method == "styleseg":
        found["classified"] = np.array(list(model.classify_style(image, mask).values()))
    return found


def assert_outputs(found, file, may_differ=0.0):
    """A share of the probabilities `may_differ`."""
    found, expected = dict(found), dict(np.load(file))
    assert np.ptp(expected["probabilities"]) > 0.005
    for key in ("labels", "samples"):  # another processor may round a pixel the other way
        assert np.mean(found.pop(key) != expected[key]) < 1e-3
    np.testing.assert_allclose(found.pop("area_range"), expected["area_range"], atol=2)
    np.testing.assert_allclose(found.pop("disagreement"), expected["disagreement"], atol=5e-3)
    for key, values in found.items():
        assert np.mean(~np.isclose(values, expected[key], rtol=1e-2, atol=1e-4)) <= may_differ, key


def assert_holds(found, expected, but=()):
    """All that was there, with the same values. Keys may have been added. Those that match one of `but` may differ."""
    changed = [line for path, line in _differences(found, expected, "") if not any(re.search(x, path) for x in but)]
    assert not changed, "\n".join(changed)


def _differences(found, expected, path):
    if isinstance(expected, dict) and isinstance(found, dict):
        for key, value in expected.items():
            yield from _differences(found.get(key, "missing"), value, f"{path}/{key}")
    elif isinstance(expected, list) and isinstance(found, list) and len(found) == len(expected):
        for index, pair in enumerate(zip(found, expected, strict=True)):
            yield from _differences(*pair, f"{path}/{index}")
    elif found != (pytest.approx(expected, rel=2e-3, abs=2e-3) if isinstance(expected, float) else expected):
        yield path, f"{path}: {found!r:.80}, and was {expected!r:.80}"


def document(path):
    if Path(path).suffix == ".json":
        return json.loads(Path(path).read_text())
    with Path(path).open(newline="") as file:
        rows = list(csv.DictReader(file))
    return [{key: float(x) if x.replace(".", "", 1).isdigit() else x for key, x in row.items()} for row in rows]


def restore_into_cwd(release, names):
    """Puts the data and the named folders into the working directory, as they were when they were recorded."""
    for name in ("pictures", "volumes", *names):
        shutil.copytree(release / name, name)
    for path in list(Path().rglob("*.*")):
        os.utime(path, (MODIFIED, MODIFIED))
        if path.suffix == ".xz":
            path.with_suffix("").write_bytes(lzma.decompress(path.read_bytes()))
            path.unlink()
        if path.name == "review.json":
            path.write_text(
                path.read_text().replace(f"{ROOT}/pictures", json.dumps(str(Path.cwd() / "pictures"))[1:-1])
            )


def habit_figures(description):
    """The words around the figures may change."""
    return re.findall(r"  (.+?): .*area ×([\d.]+), jaggedness ×([\d.]+), Dice ([\d.]+)", description)
