"""Programs written against a release keep working, and what it stored keeps opening."""

from pathlib import Path

import numpy as np
import pytest

import raterseg
from raterseg.comparison.folder import data_digest
from tests.surface import surface

HERE = Path(__file__).parent


def test_the_public_names_and_flags_are_the_pinned_ones():
    pinned, now = set((HERE / "public_surface.txt").read_text().splitlines()), set(surface())
    assert not pinned - now, "These are promised. Put them back."
    assert not now - pinned, "Add these to public_surface.txt, if they are meant to last."


@pytest.mark.parametrize("method", ["prism", "tab", "styleseg"])
def test_a_model_of_format_1_gives_its_outputs(method):
    folder = HERE / "stored/format-1"
    model = raterseg.load_model(folder / method)
    result, expected = model.predict(folder / "image.png"), np.load(folder / f"{method}.npz")
    assert ["consensus", *model.variants] == list(expected)
    for name, variant in zip(expected, (None, *model.variants), strict=True):
        assert np.abs(result.probabilities(variant) - expected[name]).max() < 2e-3
    assert 0.05 < result.consensus.mean() < 0.5
    assert len(model.history) == 8


def test_the_marks_in_stored_reviews_comparisons_and_runs_still_match():
    assert raterseg.load_model(HERE / "stored/format-1/prism").fingerprint == "4a317fa51b7723f6eda80d7dd849db2a"
    image = np.arange(1024).reshape(32, 32).astype(np.uint8)
    data = raterseg.dataset_from_arrays([image], [{"ann": np.pad(np.ones((8, 8), bool), 12)}])
    marks = data.cases[0].digest, data.cases[0].masks_digest, data_digest(data)
    assert marks == ("abe4b8af185f285d88d4d83e", "5015bc0bd016a93c", "3227b514a2ba")


def test_the_version_is_shown(cli):
    assert cli("--version").out == f"raterseg {raterseg.__version__}\n"
