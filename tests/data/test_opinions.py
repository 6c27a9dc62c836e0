"""Which rows are one mask, which are none, and masks without images."""

import pickle

import nibabel
import numpy as np
import pytest
import tifffile

import raterseg
from raterseg import RatersegError, RatersegWarning
from raterseg.core.crops import Crop
from raterseg.core.digest import pixel_digest
from raterseg.data.loading import checking
from tests.helpers import disc, grey, noise, pixels, read_csv, save, write_csv, write_study

LEFT, RIGHT = disc(8, (20, 12)), disc(6, (24, 34))
BOTH = (LEFT + 2 * RIGHT).astype(np.uint8)


def study(folder, header, rows, config=""):
    """A manifest for one image. The first cell of each row is its mask."""
    save(folder / "image.png", noise())
    for number, (mask, *_) in enumerate(rows):
        save(folder / f"{number}.png", grey(mask) if mask.dtype == bool else mask)
    (folder / "dataset.toml").write_text(config)
    lines = [["image.png", f"{number}.png", *cells] for number, (_, *cells) in enumerate(rows)]
    return write_csv(folder / "manifest.csv", [["image", "mask", *header], *lines])


def opinions(data):
    """From rater and structure to the masks, in the first image."""
    found = {}
    for drawn in data.structure_masks(data.cases[0]):
        for annotation, mask in zip(drawn.annotations, drawn.whole(), strict=True):
            found.setdefault((annotation.rater, data.structures.names[drawn.structure]), []).append(int(mask.sum()))
    return found


def test_a_structure_that_nobody_on_an_image_was_asked_for_stays_absent_in_the_fusion(tmp_path):
    write_study(tmp_path, [{"ann": BOTH}, {"bob": LEFT.astype(np.uint8)}], '[raters.bob]\nnot_drawn = ["value-2"]')
    files = [row["mask"] for row in read_csv(raterseg.fuse(tmp_path, tmp_path / "out"))]
    assert files == ["value-1/0.png", "value-2/0.png", "value-1/1.png"]


def test_pieces_are_one_mask_and_a_piece_that_recurs_starts_a_repeat(tmp_path):
    rows = [(LEFT, "ann", "1"), (RIGHT.astype(np.uint8), "ann", "2"), (LEFT, "ann", "1"), (RIGHT, "bob", "1")]
    manifest = study(tmp_path, ["rater", "piece"], rows)
    expected = {("ann", "foreground"): [(LEFT | RIGHT).sum(), LEFT.sum()], ("bob", "foreground"): [RIGHT.sum()]}
    assert opinions(raterseg.load_dataset(manifest)) == expected


@pytest.mark.parametrize("skipped", [b"", None])
def test_a_mask_goes_with_any_of_its_pieces(tmp_path, skipped):
    manifest = study(tmp_path, ["rater", "piece"], [(LEFT, "ann", "1"), (RIGHT, "ann", "2"), (LEFT | RIGHT, "bob", "")])
    (tmp_path / "redo.txt").write_text("1.png")
    options = {"exclude": tmp_path / "redo.txt"} if skipped is None else {}
    if skipped is not None:
        (tmp_path / "1.png").write_bytes(skipped)
    with pytest.warns(RatersegWarning, match="Skipped 1 file|Left out 1 mask"):
        raterseg.fuse(raterseg.load_dataset(manifest, skip_bad=True), tmp_path / "out", **options)
    assert np.array_equal(pixels(tmp_path / "out/image.png"), grey(LEFT | RIGHT))


def test_spellings_are_mapped_and_chosen(tmp_path):
    rows = [(LEFT, "ann", "GTV-1"), (LEFT, "bob", "gtv"), (RIGHT, "ann", "couch")]
    manifest = study(tmp_path, ["rater", "structure"], rows, '[spellings]\nGTV = ["gtv-*"]\n[masks]\nonly = ["GTV"]')
    (tmp_path / "2.png").unlink()  # what is not chosen is not opened
    assert opinions(raterseg.load_dataset(manifest)) == {("ann", "GTV"): [LEFT.sum()], ("bob", "GTV"): [LEFT.sum()]}


def test_only_chooses_among_the_values_of_label_maps(tmp_path):
    write_study(tmp_path, [{"ann": BOTH}], '[masks]\nonly = ["value-2"]')
    raterseg.fuse(tmp_path, tmp_path / "out")
    assert np.array_equal(pixels(tmp_path / "out/0.png"), 2 * RIGHT)


@pytest.mark.parametrize(
    ("bad", "config", "cause"),
    [
        ((LEFT * np.uint8(77), "", "train"), "[structures]\nx = [1]\ny = [2]", "has the value 77"),
        ((LEFT, "z", "train"), "[structures]\nx = [1, 255]", "is for 'z'"),
        ((LEFT, "", "train"), "", "names no structure"),
        ((BOTH, "x", "train"), "", "not just on and off"),
        ((LEFT, "x", "trian"), "", "unknown split"),
    ],
)
def test_skip_bad_covers_masks_that_do_not_fit_the_rest(tmp_path, bad, config, cause):
    manifest = study(tmp_path, ["structure", "split"], [(LEFT.astype(np.uint8), "x", "train"), bad], config)
    with pytest.raises(RatersegError, match=f"(?s)line 3.*{cause}.*skip_bad"):
        raterseg.load_dataset(manifest)
    with pytest.warns(RatersegWarning, match=f"(?s)Skipped 1.*line 3.*{cause}"):
        assert opinions(raterseg.load_dataset(manifest, skip_bad=True)) == {(None, "x"): [LEFT.sum()]}


@pytest.mark.parametrize("resize", [False, True])
def test_a_transposed_mask_is_named_as_such_and_never_stretched(tmp_path, resize):
    manifest = study(tmp_path, [], [(disc(shape=(30, 48)),)])
    save(tmp_path / "image.png", noise(0, (48, 30)))
    with pytest.raises(RatersegError, match="transposed") as refusal:
        raterseg.load_dataset(manifest, resize_masks=resize)
    assert "resize" not in str(refusal.value)


def volumes_without_images(folder):
    labels = np.zeros((2, 6, 48, 48), np.uint8)
    labels[0, 1:4], labels[1, 2:5] = LEFT, LEFT
    for rater, volume in zip(("ann", "bob"), labels, strict=True):
        nibabel.save(nibabel.Nifti1Image(volume.T, np.diag([1, 1, 3, 1])), folder / f"{rater}.nii.gz")
    rows = [["Case ID", "mask", "rater"], ["../p 1", "ann.nii.gz", "ann"], ["../p 1", "bob.nii.gz", "bob"]]
    return write_csv(folder / "manifest.csv", rows), labels


def test_volumes_without_images_fuse_and_read_back(tmp_path):
    manifest, labels = volumes_without_images(tmp_path)
    data = raterseg.load_dataset(raterseg.fuse(manifest, tmp_path / "out", method="majority"))
    [case] = data.cases
    assert (case.name, case.has_image, case.grid.spacing) == ("_p 1", False, (3, 1, 1))
    assert np.array_equal(nibabel.load(tmp_path / "out/_p 1.nii.gz").get_fdata().T, labels.all(axis=0))
    with pytest.raises(RatersegError, match=r"needs the images, and 1 case \(_p 1\) came as masks alone"):
        data.read_image(case)


def test_a_blank_image_is_that_of_its_case_if_it_has_one(tmp_path):
    study(tmp_path, [], [(LEFT,), (RIGHT,)])
    rows = [["image", "case", "mask"], ["image.png", "a", "0.png"], ["", "a", "1.png"], ["", "b", "1.png"]]
    data = raterseg.load_dataset(write_csv(tmp_path / "manifest.csv", rows))
    found = [(case.name, case.has_image, len(case.annotations), case.shape) for case in data.cases]
    assert found == [("image", True, 2, (48, 48)), ("b", False, 1, (48, 48))]


@pytest.mark.parametrize("budget", [0, 10**6])
def test_volumes_are_kept_within_a_budget_and_keep_their_checksums(tmp_path, monkeypatch, budget):
    monkeypatch.setattr(checking, "_MOST_PACKED_BYTES", budget)
    manifest, labels = volumes_without_images(tmp_path)
    data = pickle.loads(pickle.dumps(raterseg.load_dataset(manifest)))
    if budget:
        (tmp_path / "ann.nii.gz").unlink()
    [drawn] = data.structure_masks(data.cases[0], margin=2)
    assert drawn.box == (slice(0, 6), slice(11, 30), slice(3, 22))
    assert np.array_equal(drawn.whole(), labels)
    assert [mask.digest for mask in data.annotations] == list(map(pixel_digest, labels))


@pytest.mark.parametrize("seed", range(8))
def test_crops_agree_with_whole_arrays(seed):
    first, second = np.random.default_rng(seed).random((2, 4, 5, 6)) < 0.03 * (seed % 4)
    one, other = Crop.of(first).tight(), Crop.of(second).tight()
    assert np.array_equal(one.whole(), first)
    assert np.array_equal(one.within(other.box), first[other.box])
    assert one.overlap(other) == (first & second).sum()


@pytest.mark.parametrize(
    ("shape", "cause"), [((60, 96), "transposed"), ((20, 20), "stretches"), ((96, 60), "resample")]
)
def test_the_advice_on_another_size_follows_the_proportions(tmp_path, shape, cause):
    manifest = study(tmp_path, [], [(disc(5, shape=shape),)])
    save(tmp_path / "image.png", noise(0, (48, 30)))
    with pytest.raises(RatersegError) as refusal:
        raterseg.load_dataset(manifest)
    advice = str(refusal.value).replace(str(tmp_path), "")
    assert next(word for word in ("transposed", "stretches", "resample") if word in advice) == cause


@pytest.mark.parametrize(
    ("name", "config", "cause"),
    [
        ("photograph.jpg", "", "not plain white on black"),
        ("listed/mask.png", "", "its list of names cannot be read"),
        ("channels.tif", "", "is for 'channel-1'"),
        ("classes.png", "[masks]\ninvert = true", "has several values"),
        ("nul\0.png", "", "NUL character"),
    ],
)
def test_skip_bad_leaves_out_the_odd_mask_and_keeps_the_many(tmp_path, name, config, cause):
    manifest = study(tmp_path, [], [(LEFT,)] * 3, config)
    save(tmp_path / "photograph.jpg", noise(0, (48, 48, 3)))
    save(tmp_path / "classes.png", BOTH)
    save(tmp_path / "listed/mask.png", BOTH).with_name("label_names.txt").write_bytes(b"PK\x03\x04\x14\x00\xff")
    tifffile.imwrite(tmp_path / "channels.tif", grey(np.stack([LEFT, RIGHT])))
    manifest.write_text(f"{manifest.read_text()}image.png,{name}\n")
    with pytest.raises(RatersegError, match=f"(?s)line 5.*{cause}.*skip_bad"):
        raterseg.load_dataset(manifest)
    with pytest.warns(RatersegWarning, match="Skipped"):
        assert len(raterseg.load_dataset(manifest, skip_bad=True).annotations) == 3
