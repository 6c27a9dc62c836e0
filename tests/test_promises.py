"""Programs written against a release keep working, and what it stored keeps opening."""

from pathlib import Path

import numpy as np
import pytest

import raterseg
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


def test_the_version_is_shown(cli):
    assert cli("--version").out == f"raterseg {raterseg.__version__}\n"
