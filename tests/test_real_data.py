"""Reference values, computed independently with NumPy, for the public data sets of docs/benchmarks.md."""

import numpy as np
import pytest
from skimage import measure

import raterseg
from tests.helpers import TINY_FLAGS, pixels
from tests.volumes import assert_same_grid, oblique, save_nifti

REFERENCE = {
    "riga": {
        "disc": (0.9594, 0.9462, [0.99, 0.97, 1.05, 1.00, 0.99, 0.99]),
        "cup": (0.7829, 0.7638, [0.90, 0.96, 1.05, 1.54, 0.78, 0.77]),
    },
    "cells": {"foreground": (0.8607, 0.8372, [0.89, 0.98, 1.03, 1.03, 1.07])},
    "chase": {"foreground": (0.7765, 0.7602, [1.02, 0.98])},
    "lidc": {"foreground": (0.5466, 0.4070, [])},
}


@pytest.mark.parametrize(
    "name", ["riga", *(pytest.param(x, marks=pytest.mark.slow) for x in ("cells", "chase", "lidc"))]
)
def test_the_audit_gives_the_reference_values(real_data, name):
    result = raterseg.audit_dataset(real_data / name)
    found = {
        structure: (
            round(found.mean_pairwise_dice, 4),
            round(found.fleiss_kappa, 4),
            [round(habits.relative_area, 2) for habits in found.raters.values()],
        )
        for structure, found in result.structures.items()
    }
    assert found == REFERENCE[name]
    if name == "riga":
        first = next(finding for finding in result.findings if finding.rater)
        assert first.text.startswith("rater4 draws the cup larger than the others")


@pytest.mark.filterwarnings("ignore:Anti-aliased edges or stray pixels")
@pytest.mark.slow
def test_bu_bil_as_published(real_data):
    folder = real_data / "as-published/bu-bil"
    with (
        pytest.warns(raterseg.RatersegWarning, match="has no manifest"),
        pytest.raises(raterseg.RatersegError) as refusal,
    ):
        raterseg.load_dataset(folder)
    assert all(text in str(refusal.value) for text in ("231 masks in all", "resize_masks=True", "invert_masks=True"))
    data = raterseg.scan(folder, patterns="Experts*/{rater}/seg_{case}.png", invert_masks=True).data
    findings = [finding.text for finding in raterseg.audit_dataset(data.with_cases(data.cases[:5])).findings]
    assert any(text.startswith("Person2_Amira duplicates Person2_ImageJ") for text in findings)


def test_riga_as_published(real_data):
    data = raterseg.scan(real_data / "as-published/riga").data
    masks = [data.read_masks(case) for case in data.cases]
    discs, cups = masks[0].sum(axis=(2, 3)).T
    assert discs == pytest.approx([34662, 33161, 35049, 34294, 35846, 35753], rel=0.03)
    assert cups == pytest.approx([3229, 1704, 3304, 7634, 1475, 2675], rel=0.08)
    assert [len(drawn) for drawn in masks] == [6, 6]
    for disc, cup in (pair for drawn in masks for pair in drawn):
        assert measure.euler_number(disc) == measure.euler_number(cup) == 1
        assert measure.euler_number(disc & ~cup) == 0


def test_lidc_as_published(real_data):
    data = raterseg.scan(real_data / "as-published/lidc").data
    assert (data.raters, len(data), len(data.annotations)) == ([], 72, 288)
    assert len({case.group for case in data.cases}) == 4


def stack_lidc(source, folder):
    """Each nodule's slices as a volume with its own spacing, on an oblique grid."""
    for number, nodule in enumerate(sorted(source.glob("*/nodule-*"))):
        affine = oblique((0.6 + 0.03 * number, 0.8, 1.25 + 0.25 * number))
        for part in nodule.iterdir():
            paths = sorted(part.iterdir(), key=lambda path: int(path.stem.removeprefix("slice-")))
            name = f"patient{nodule.parent.name[-4:]}/{nodule.name}/{part.name.removesuffix('s')}.nii.gz"
            save_nifti(folder / name, np.stack([pixels(path) for path in paths]), affine)


@pytest.mark.slow
def test_lidc_as_volumes_goes_through_every_command(real_data, cli, tmp_path):
    data, model = tmp_path / "data", tmp_path / "model"
    stack_lidc(real_data / "as-published/lidc", data)
    assert "Distance, mm" in cli("audit", data, "-o", tmp_path / "audit", "--verbose").out
    assert cli("fuse", data, "-o", tmp_path / "fused", "--method", "staple").code == 0
    assert cli("train", data, "-o", model, "--ignore-raters", "--steps", 5, *TINY_FLAGS).code == 0
    assert cli("predict", model, data, "-o", tmp_path / "masks").code == 0
    assert "HD95, mm" in cli("evaluate", model, data, "--split", "all", "-o", tmp_path / "scores", "--verbose").out
    images = list(data.rglob("image.nii.gz"))
    assert len(images) == 7
    for image in images:
        for folder in ("fused", "masks/consensus", "masks/style-1", "masks/uncertainty"):
            assert_same_grid(tmp_path / folder / image.relative_to(data), image)


@pytest.mark.parametrize("name", ["riga", "cells", "chase"])
def test_scan_finds_what_the_manifest_says(real_data, name):
    scanned, listed = raterseg.scan(real_data / name).data, raterseg.load_dataset(real_data / name)
    found = {(case.name, mask.name): mask.rater for case in scanned.cases for mask in case.annotations}
    assert len(found) == len(listed.annotations)
    assert all(found[case.name, mask.name].startswith(mask.rater) for case in listed.cases for mask in case.annotations)


@pytest.mark.slow
def test_the_conformity_index_of_nodules(real_data):
    found = raterseg.audit_dataset(real_data / "lidc-3d").structures["foreground"]
    assert (round(found.mean_pairwise_dice, 4), round(found.conformity_index, 4)) == (0.5738, 0.3966)


@pytest.mark.filterwarnings("ignore:.*has no manifest")
@pytest.mark.slow
def test_an_observer_study_without_images(real_data):
    found = raterseg.audit_dataset(real_data / "as-published/head-neck").structures
    assert [round(found[name].mean_pairwise_dice, 4) for name in ("Parotid-Lt", "Brainstem")] == [0.8530, 0.8807]
