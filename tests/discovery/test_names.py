"""Pieces, structures and cases in the masks' paths."""

import itertools

import numpy as np
import pytest

import raterseg
from raterseg import RatersegError
from tests.exports import SIDE, areas, areas_in, write_images
from tests.helpers import grey, save
from tests.volumes import ball, save_nifti


def block(rows, start=0):
    """Ten pixels in each row."""
    mask = np.zeros((SIDE, SIDE), bool)
    mask[start + 1 : start + 1 + rows, 5:15] = True
    return grey(mask)


def build(folder, path, raters, structures, cases=("1", "2"), with_images=True, step=8):
    """Gives the areas that a right reading finds."""
    write_images(folder, *(f"images/{case}.png" for case in cases if with_images))
    expected = {}
    for case, (r, rater), (s, structure) in itertools.product(cases, enumerate(raters), enumerate(structures)):
        rows = 4 + r + step * s
        save(folder / path.format(case=case, rater=rater, structure=structure), block(rows))
        expected[f"images/{case}.png" if with_images else case, rater, structure] = 10 * rows
    return expected


@pytest.mark.parametrize(
    ("path", "raters", "structures"),
    [
        ("masks/{case}_{structure}_{rater}.png", ("obsA", "obsB"), ("GTV", "CTV")),
        ("masks/{case}/{structure}_{rater}.png", ("obsA",), ("GTVp", "CTV")),
        ("masks/{rater}-{structure}/{case}.png", ("ann", "bob"), ("disc", "cup")),
        ("masks/{case}/{structure}_{rater}.png", ("obs_1", "obs_2"), ("Parotid_L", "Parotid_R", "Brainstem")),
        ("masks/{case}/{rater}_{structure}.png", ("reader1", "reader2"), ("inner", "outer")),
        ("masks/{case}_{structure}_{rater}.png", ("ann", "bob"), ("core", "rim")),
        ("masks/{structure}/{rater}/{case}.png", ("ann", "bob"), ("liver", "spleen")),
        ("masks/{case}/{structure}.png", (None,), ("Lung_L", "Lung_R", "Lens_L", "Lens_R")),
    ],
)
def test_names_split_into_raters_and_structures(tmp_path, path, raters, structures):
    expected = build(tmp_path, path, raters, structures)
    assert areas(tmp_path) == areas(tmp_path, patterns=path) == expected


def test_a_persons_masks_with_two_tools_stay_raters(tmp_path):
    build(tmp_path, "{rater}_{structure}/{case}.png", ("Person1", "Person2"), ("Amira", "ImageJ"), step=1)
    assert len(raterseg.scan(tmp_path).data.raters) == 4


def test_one_structure_in_every_name_changes_nothing(tmp_path):
    build(tmp_path, "masks/{case}_{structure}_{rater}.png", ("ann", "bob"), ("liver",))
    assert raterseg.scan(tmp_path).data.raters == ["liver_ann", "liver_bob"]


@pytest.mark.parametrize(
    ("path", "raters", "structures", "cases"),
    [
        ("{rater}/{case}.png", ("ann", "bob"), ("foreground",), ("1", "2")),
        ("masks/{case}_{rater}.png", ("rater_1", "rater_2"), ("foreground",), ("case_01", "case_02")),
        ("{case}/{case}_{rater}.png", ("ann", "bob"), ("foreground",), ("p1", "p2")),
        ("{case}/{rater}.png", ("reader1", "reader2"), ("foreground",), ("smith", "jones")),
        ("{case}/{structure}_{rater}.png", ("obsA", "obsB"), ("GTV", "CTV"), ("pt1",)),
        ("{rater}/{case}/segs/{structure}.png", ("oncologist", "radiographer"), ("Brain", "Lens-Lt"), ("05c1", "05c2")),
    ],
)
def test_masks_without_images(tmp_path, path, raters, structures, cases):
    expected = build(tmp_path, path, raters, structures, cases, with_images=False)
    assert areas(tmp_path, patterns=path) == expected
    raterseg.scan(tmp_path, tmp_path / "manifest.csv")
    assert areas_in(raterseg.load_dataset(tmp_path), tmp_path) == expected


@pytest.mark.parametrize(("raters", "cases"), [("12", "12"), (("ann", "bob"), ("left", "right")), ("a", "12")])
def test_masks_without_images_whose_case_is_unclear_ask_for_a_pattern(tmp_path, raters, cases):
    expected = build(tmp_path, "{rater}/{case}.png", raters, ("foreground",), cases, with_images=False)
    with pytest.raises(RatersegError, match=r"(?s)masks and no images.*pattern"):
        raterseg.scan(tmp_path)
    write_images(tmp_path, "overview.png")
    assert areas(tmp_path, patterns="{rater}/{case}.png", images="none") == expected


def test_a_piece_in_a_pattern_joins_files_and_anything_else_repeats_them(tmp_path):
    write_images(tmp_path, "a.png")
    for piece in range(2):
        save(tmp_path / f"ann/a-optic-disc-{piece}.png", block(3 + piece, 10 * piece))
    assert areas(tmp_path, patterns="{rater}/{case}-{structure}-{piece}.png") == {("a.png", "ann", "optic-disc"): 70}
    (tmp_path / "dataset.toml").write_text("[masks]\npieces = false\n")
    assert list(areas(tmp_path, patterns="{rater}/{case}-optic-disc-*.png").values()) == [[30, 40]]


@pytest.mark.parametrize("patterns", [(), "masks/{case}-annotation-*-by-{rater}-tag-{structure}-*.png"])
@pytest.mark.parametrize("with_images", [True, False])
def test_label_studios_pngs_are_pieces_of_their_annotation(tmp_path, patterns, with_images):
    write_images(tmp_path, *["images/task-1.png", "images/task-2.png"] * with_images)
    regions = [(1, 11, 1, "Optic-disc", 2), (1, 11, 1, "Optic-cup", 1), (1, 12, 2, "Optic-disc", 2)]
    for task, annotation, user, label, count in [*regions, (1, 13, 2, "Optic-disc", 1), (2, 21, 1, "Optic-disc", 1)]:
        for piece in range(count):
            name = f"task-{task}-annotation-{annotation}-by-{user}-tag-{label}-{piece}.png"
            save(tmp_path / "masks" / name, block(10, 20 * piece))
    found = {
        (image[-5 if with_images else -1], rater[-1], label): area
        for (image, rater, label), area in areas(tmp_path, patterns=patterns).items()
    }
    assert found == {
        ("1", "1", "Optic-disc"): 200,
        ("1", "1", "Optic-cup"): 100,
        ("1", "2", "Optic-disc"): [100, 200],
        ("2", "1", "Optic-disc"): 100,
        ("2", "1", "Optic-cup"): 0,
    }


@pytest.mark.parametrize("patterns", [(), "{case}/instances/{structure}_instance-{piece}_annotation-*.nii.gz"])
def test_kits_instances_are_pieces_and_its_numbers_are_no_raters(tmp_path, patterns):
    left = ball(4) & (np.indices(ball().shape)[-1] < ball().shape[-1] // 2)
    save_nifti(tmp_path / "case_00001/segmentation.nii.gz", ball())
    for number, (instance, mask) in itertools.product((1, 2, 3), enumerate((left, ball(4) & ~left), start=1)):
        if (number, instance) != (3, 2):
            save_nifti(tmp_path / f"case_00001/instances/kidney_instance-{instance}_annotation-{number}.nii.gz", mask)
    result = raterseg.scan(tmp_path, patterns=patterns)
    assert areas_in(result.data, tmp_path) == {("case_00001", None, "kidney"): [ball(4).sum()] * 2}
    assert len(result.unplaced) == 2
