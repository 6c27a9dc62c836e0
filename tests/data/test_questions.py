"""A mapping that the masks prove is used. At a conflict loading stops, and each line that it offers works."""

import warnings

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

import raterseg
from raterseg import RatersegError, RatersegWarning
from tests.data.answering import answered, question
from tests.helpers import disc, grey, noise, pixels, save, write_csv, write_study
from tests.volumes import save_nifti

pytestmark = pytest.mark.filterwarnings("error::raterseg.RatersegWarning")
LEFT, RIGHT, TOP, NOTHING = disc(8, (28, 12)), disc(6, (30, 34)), disc(6, (9, 24)), np.zeros((48, 48), bool)


def drawn(left, right, top=0):
    return (left * LEFT + right * RIGHT + top * TOP).astype(np.uint8)


def files(folder, header, rows):
    """A manifest for one image. The first cell of each row is its mask."""
    save(folder / "image.png", noise())
    lines = [
        [
            "image.png",
            save(folder / f"{number}.png", grey(mask) if np.asarray(mask).dtype == bool else mask).name,
            *cells,
        ]
        for number, (mask, *cells) in enumerate(rows)
    ]
    return write_csv(folder / "manifest.csv", [["image", "mask", *header], *lines])


@pytest.mark.parametrize(
    ("ann", "bob", "expected"),
    [
        (drawn(1, 0), drawn(2, 0), [LEFT]),
        (grey(LEFT), np.dstack([grey(LEFT), *[grey(NOTHING)] * 2]), [LEFT]),
        (drawn(1, 2), drawn(128, 255), [LEFT, RIGHT]),
    ],
)
def test_values_that_only_stand_in_for_the_others_are_read_as_those(tmp_path, ann, bob, expected):
    with pytest.warns(RatersegWarning, match="bob uses .* where ann uses .* read as the same"):
        data = raterseg.load_dataset(write_study(tmp_path, [{"ann": ann, "bob": bob}]))
    assert np.array_equal(data[0].masks, [expected] * 2)


@pytest.mark.parametrize("config", ["", "[structures]\nx = [1]\ny = [2]", "[raters.cy]\nvalues = { 3 = 4 }"])
@pytest.mark.parametrize("cy", [drawn(2, 1), drawn(2, 3)], ids=["swapped", "shifted"])
def test_swapped_or_shifted_values(tmp_path, cy, config):
    write_study(tmp_path, [{"cy": cy, "ann": drawn(1, 2), "bob": drawn(1, 2)}] * 2, config)
    data = answered(tmp_path, "cy uses .* where ann uses", "values of cy are off")
    assert np.array_equal(data[1].masks, [[LEFT, RIGHT]] * 3)


@pytest.mark.parametrize("seed", range(12))
def test_any_renumbering_is_undone_or_asked_about(tmp_path, seed):
    rng = np.random.default_rng(seed)
    values = np.append(0, rng.permutation([1, 2, 3, 4, 9][: 3 + seed % 3])[:3]).astype(np.uint8)
    truths = [drawn(1, 2, 3), *(drawn(*(np.arange(1, 4) * (rng.random(3) < 0.7))) for _ in range(4))]
    cases = [{"ann": truth, "bob": values[np.roll(truth, 1, axis=0)], "cy": truth} for truth in truths]
    try:
        with warnings.catch_warnings(action="ignore"):
            data = raterseg.load_dataset(write_study(tmp_path, cases))
    except RatersegError:
        data = answered(tmp_path, "bob uses", "same things")
    for item, truth in zip(data, truths, strict=True):
        assert np.array_equal(item.masks[1], [np.roll(truth, 1, axis=0) == label for label in (1, 2, 3)])


def test_raters_may_really_differ_on_the_class(tmp_path):
    declared = "[structures]\nx = [1]\ny = [2]"
    other = {"ann": drawn(1, 0), "bob": drawn(2, 0)}
    assert raterseg.load_dataset(write_study(tmp_path, [other], declared))[0].annotated.all()
    assert raterseg.load_dataset(write_study(tmp_path, [other, *[{"ann": drawn(1, 2), "bob": drawn(1, 2)}] * 2]))
    write_study(tmp_path, [{"ann": drawn(1, 2), "bob": drawn(2, 1)}] * 2)
    assert np.array_equal(answered(tmp_path, "bob uses", "really differ")[0].masks, [[LEFT, RIGHT], [RIGHT, LEFT]])


def test_values_of_one_declared_structure_are_the_same(tmp_path):
    write_study(tmp_path, [{"ann": drawn(1, 0), "bob": drawn(2, 0)}] * 2, "[structures]\nx = [1, 2]")
    assert (raterseg.load_dataset(tmp_path)[0].masks == LEFT).all()


def test_one_value_for_two_of_the_others_is_not_taken_for_either(tmp_path):
    question(write_study(tmp_path, [{"ann": drawn(1, 2), "bob": drawn(255, 255)}]), "uses .*, on the same pixels")


@pytest.mark.parametrize(("raters", "kept"), [("abc", ("a", "b")), ("ac", ())])
def test_values_that_are_swapped_on_one_image(tmp_path, raters, kept):
    usual = dict.fromkeys(raters, drawn(1, 2))
    write_study(tmp_path, [usual | {"c": drawn(2, 1)}, usual, usual])
    assert len(answered(tmp_path, r"On 1 image.*swapped: masks/0-.\.png has", "really differ")) == 3
    with pytest.warns(RatersegWarning, match="Skipped"):
        data = raterseg.load_dataset(tmp_path, skip_bad=True)
    assert [item.raters for item in data if item.name == "0"] == [kept] * bool(kept)


def test_values_that_only_number_the_objects(tmp_path):
    write_study(tmp_path, [{"ann": drawn(1, 2, 3), "bob": drawn(*order)} for order in ((2, 3, 1), (3, 1, 2))])
    assert (raterseg.load_dataset(tmp_path)[1].masks == LEFT | RIGHT | TOP).all()


def test_small_organs_whose_sides_are_swapped(tmp_path):
    left, right = np.zeros((2, 70, 64, 64), bool)
    left[9:11, 11:13, 5:7], right[12:14, 30:32, 41:43] = True, True
    masks = [("ann", "left", left), ("ann", "right", right), ("bob", "left", right), ("bob", "right", left)]
    rows = [["p", save_nifti(tmp_path / f"{who}-{side}.nii", mask).name, who, side] for who, side, mask in masks]
    manifest = write_csv(tmp_path / "manifest.csv", [["case", "mask", "rater", "structure"], *rows])
    question(manifest, r"swapped: .*ann-left\.nii has left where bob-right\.nii has right")


def test_unnamed_masks_in_two_values(tmp_path):
    manifest = files(tmp_path, [], [(drawn(1, 0),), (drawn(2, 0),)])
    assert np.array_equal(answered(manifest, "use 1 where others use 2", "one structure")[0].masks, [[LEFT]] * 2)


def test_raters_who_share_neither_an_image_nor_a_value(tmp_path):
    write_study(tmp_path, [{"ann": drawn(1, 0)}, {"bob": drawn(2, 0)}])
    assert len(answered(tmp_path, "ann uses only 1; bob uses only 2", "in that order").structures) == 1
    assert len(answered(tmp_path, "ann uses only 1", "of its own").structures) == 2


@pytest.mark.parametrize("blanks", [[], [(NOTHING, "ann", "gtv"), (NOTHING, "bob", "GTV-1")]])
def test_one_structure_under_several_names(tmp_path, blanks):
    rows = [(LEFT, "ann", "GTV-1"), (LEFT, "bob", "gtv"), (LEFT, "cy", "tumour"), (RIGHT, "ann", "couch"), *blanks]
    data = answered(files(tmp_path, ["rater", "structure"], rows), "GTV-1 in 0.png and gtv in 1.png", "one structure")
    assert data.structures.names == ("GTV-1", "couch")


def test_one_structure_that_lists_name_differently(tmp_path):
    rows = [["image.png", f"{rater}/label.png", rater] for rater in ("ann", "bob")]
    for (_, mask, _), name in zip(rows, ("liver", "Leber"), strict=True):
        save(tmp_path / mask, drawn(1, 0)).with_name("label_names.txt").write_text(f"_background_\n{name}")
    save(tmp_path / "image.png", noise())
    manifest = write_csv(tmp_path / "manifest.csv", [["image", "mask", "rater"], *rows])
    assert np.array_equal(answered(manifest, "liver in .* Leber in", "one structure")[0].masks, [[LEFT]] * 2)


def test_a_class_that_a_rater_never_draws(tmp_path):
    write_study(tmp_path / "in", [{"ann": drawn(1, 2), "bob": drawn(1, 0)}])
    for condition, expected in (("not asked", drawn(1, 2)), ("not there", drawn(1, 0))):
        data = answered(tmp_path / "in", "bob never draws value-2", condition)
        raterseg.fuse(data, tmp_path / condition, method="intersection")
        assert np.array_equal(pixels(tmp_path / condition / "0.png"), expected)


def test_a_raters_files_of_one_structure_that_are_all_empty(tmp_path):
    rows = [(LEFT, "ann", "disc"), (RIGHT, "ann", "cup"), (LEFT, "bob", "disc"), (NOTHING, "bob", "cup")]
    manifest = files(tmp_path, ["rater", "structure"], rows)
    assert len(raterseg.load_dataset(manifest).annotations) == 4
    save(tmp_path / "other.png", noise(1))
    manifest.write_text(manifest.read_text() + manifest.read_text().partition("\n")[2].replace("image", "other"))
    data = answered(manifest, "bob never draws cup", "not asked")
    assert data[0].raters == ("ann", "ann", "bob")


def test_a_rater_whose_masks_are_all_empty(tmp_path):
    cases = [{"ann": LEFT, "bob": NOTHING}] * 2
    assert raterseg.load_dataset(write_study(tmp_path, cases[:1])).raters == ["ann", "bob"]
    assert answered(write_study(tmp_path, cases), "on 2 shared images", "not asked").raters == ["ann"]


def test_a_class_that_a_rater_never_draws_on_other_images_unless_it_is_rare(tmp_path):
    both, one = {"ann": drawn(1, 2)}, {"ann": drawn(1, 0)}
    assert raterseg.load_dataset(write_study(tmp_path, [both, *[one] * 5, *[{"bob": drawn(1, 0)}] * 4]))
    question(write_study(tmp_path, [both] * 6 + [{"bob": drawn(1, 0)}] * 4), "bob never draws value-2, .* 6 of their 6")


def test_a_rater_who_stopped_but_not_one_who_misses_some(tmp_path):
    cases = [{"ann": LEFT, "bob": LEFT}] * 7 + [{"ann": LEFT, "bob": NOTHING}] * 3
    assert len(raterseg.load_dataset(write_study(tmp_path, cases[::2] + cases[1::2])).annotations) == 20
    write_study(tmp_path, cases)
    assert len(answered(tmp_path, r"all empty from masks/7-1\.png on", "nothing was found").annotations) == 20
    with pytest.warns(RatersegWarning, match="Skipped 3 masks"):
        assert raterseg.load_dataset(tmp_path, skip_bad=True)[9].raters == ("ann",)


def outline(mask, width=1):
    return mask & ~ndimage.binary_erosion(mask, iterations=width)


@pytest.mark.parametrize(("width", "ann"), [(1, outline(disc(20))), (3, disc(20))])
def test_outlines(tmp_path, width, ann):
    write_study(tmp_path, [{"ann": ann, "bob": outline(disc(20), width)}])
    assert (answered(tmp_path, "bob are thin closed outlines", "area within")[0].masks == disc(20)).all()
    assert (answered(tmp_path, "outlines", "line itself")[0].masks[1] == outline(disc(20), width)).all()


def test_nested_outlines_are_filled_and_one_with_a_gap_is_refused(tmp_path):
    lines = (outline(disc(20)) + 2 * outline(disc(9))).astype(np.uint8)
    data = answered(write_study(tmp_path, [{"ann": lines}]), "outlines", "area within")
    assert np.array_equal(data[0].masks[0], [disc(20) & ~disc(9), disc(9)])
    lines[24, 40:] = 0
    question(write_study(tmp_path, [{"ann": lines}], "[masks]\nfill = true"), r"0-0\.png: is a line with a gap")


def test_walls_and_nets_of_membranes_are_no_outlines(tmp_path):
    net = np.pad((np.indices((45, 45)) % 11 == 0).any(axis=0), ((1, 2), (1, 2)))
    assert raterseg.load_dataset(write_study(tmp_path, [{"a": net}, {"b": outline(disc(20), 6)}]))


def test_one_raters_inverted_masks(tmp_path):
    write_study(tmp_path, [{"ann": LEFT, "bob": ~LEFT}])
    assert (answered(tmp_path, "border is foreground in 1 of 2", "dark objects")[0].masks == LEFT).all()


def test_one_inverted_mask_beside_a_plain_one(tmp_path):
    usual = {"ann": LEFT, "bob": LEFT}
    assert raterseg.load_dataset(write_study(tmp_path, [usual, {"ann": ~LEFT, "bob": ~LEFT}]))
    write_study(tmp_path, [usual, {"ann": LEFT, "bob": ~LEFT}])
    assert (answered(tmp_path, r"1 of 4 masks \(masks/1-1\.png\)", "are right")[1].masks[1] == ~LEFT).all()


def test_a_raters_masks_that_do_not_overlap(tmp_path):
    manifest = files(tmp_path, ["rater"], [(LEFT, "ann"), (RIGHT, "ann")])
    assert np.array_equal(answered(manifest, "0.png and 1.png", "one mask")[0].masks, [[LEFT | RIGHT]])
    assert np.array_equal(answered(manifest, "do not overlap", "whole opinion")[0].masks, [[LEFT], [RIGHT]])


def test_a_palette_index_with_two_colours(tmp_path):
    pictures = [Image.fromarray(mask.astype(np.uint8)) for mask in (LEFT, RIGHT)]
    for picture, colour in zip(pictures, ((0, 200, 0), (200, 0, 0)), strict=True):
        picture.putpalette([0, 0, 0, *colour])
    manifest = files(tmp_path, [], [(picture,) for picture in pictures])
    by_colour = answered(manifest, "index 1 has several colours", "colours are")
    assert np.array_equal(by_colour[0].masks, [[LEFT, NOTHING], [NOTHING, RIGHT]])
    assert np.array_equal(answered(manifest, "index 1", "indices are")[0].masks, [[LEFT], [RIGHT]])


def test_unnamed_channels_of_different_numbers(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", grey(np.stack([LEFT, RIGHT])))
    tifffile.imwrite(tmp_path / "b.tif", grey(np.stack([LEFT, RIGHT, TOP])), photometric="minisblack")
    save(tmp_path / "image.png", noise())
    write_csv(tmp_path / "manifest.csv", [["image", "mask"], ["image.png", "a.tif"], ["image.png", "b.tif"]])
    assert len(answered(tmp_path, r"channels \(2 in a\.tif, 3 in b\.tif\)", "left off").structures) == 3


def test_arrays_are_answered_by_an_argument():
    masks = [{"ann": drawn(1, 2), "bob": drawn(2, 1), "cy": drawn(0, 0)}]
    settings = {"raters": {"bob": {"values": {1: 2, 2: 1}}}}
    with pytest.raises(RatersegError) as refusal:
        raterseg.dataset_from_arrays([noise()], masks)
    assert f"settings={settings}" in str(refusal.value)
    data = raterseg.dataset_from_arrays([noise()], masks, settings=settings)
    assert np.array_equal(data[0].masks, [[LEFT, RIGHT], [LEFT, RIGHT], [NOTHING, NOTHING]])


def test_a_command_stops_and_writes_nothing(tmp_path, cli):
    study = write_study(tmp_path / "in", [{"ann": drawn(1, 2), "bob": drawn(2, 1)}])
    result = cli("fuse", study, "-o", tmp_path / "out")
    assert (result.code, (tmp_path / "out").exists()) == (1, False)
    assert "\n    [raters.bob]\n    values = {" in result.err
