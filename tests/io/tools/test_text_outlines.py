"""YOLO's polygons, and contours as points."""

import numpy as np
import pytest

import raterseg
from raterseg import RatersegError
from tests.exports import SIDE, areas, square, write_images
from tests.helpers import disc, grey, noise, save


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def row(number, side, corner=0):
    return " ".join(map(str, [number, *np.ravel(square(side, corner)) / SIDE])) + "\n"


@pytest.mark.parametrize(
    ("name", "text", "labels"),
    [
        ("data.yaml", "names: [cup, no]\nnc: 2", ("cup", "no")),
        ("eyes.yml", "names:\n  1: disc\n  0: cup", ("cup", "disc")),
        ("classes.txt", "cup\ndisc\n", ("cup", "disc")),
        ("notes.txt", "Drawn in 2024.", ("class-0", "class-1")),
    ],
)
@pytest.mark.parametrize("place", ["{split}/{kind}/{case}", "{kind}/{split}/{case}"])
def test_yolo_polygons_have_their_classes_and_splits(tmp_path, name, text, labels, place):
    write(tmp_path / name, text)
    expected = {}
    for seed, split in enumerate(("train", "valid")):
        image = place.format(split=split, kind="images", case="a.jpg")
        write_images(tmp_path, image, seed=seed)
        rows = row(0, 10 + seed) + row(1, 20) + row(0, 4, 30)
        write(tmp_path / place.format(split=split, kind="labels", case="a.txt"), rows)
        expected |= {(image, None, labels[0]): (10 + seed) ** 2 + 16, (image, None, labels[1]): 400}
    assert areas(tmp_path) == expected
    assert [case.split for case in raterseg.scan(tmp_path).data.cases] == ["train", "val"]


@pytest.mark.parametrize("has_copies", [False, True])
def test_each_raters_yolo_export_numbers_its_own_classes(tmp_path, has_copies):
    for rater, names in (("ann", ["cup", "disc"]), ("bob", ["disc", "cup"])):
        write_images(tmp_path / rater / "images" if has_copies else tmp_path / "images", "a.png", "b.png")
        write(tmp_path / rater / "data.yaml", f"names: {names}")
        for case in "ab":
            write(tmp_path / rater / f"labels/{case}.txt", row(names.index("cup"), 10) + row(names.index("disc"), 20))
    found = sorted((label, area, rater) for (_, rater, label), area in areas(tmp_path).items())
    assert found == [(*mask, who) for mask in (("cup", 100), ("disc", 400)) for who in ("ann", "ann", "bob", "bob")]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (row(0, 10), "", "without any mark"),
        (row(0, 10), row(3, 10), "the class 3, which data.yaml does not name"),
        (row(0, 10), row(0, 10).strip() + " 0.9", "not pairs of x and y"),
        (row(0, 10), "0 10 10 30 10 30 30", "b.txt: its rows are no outline"),
        (row(0, 10), "0 0.1 0.1 0.3 0.1 0.3 O.3", "b.txt: its rows are no outline"),
        ("0 0.5 0.5 0.1 0.1", "0 0.5 0.5 0.1 0.1", "has only boxes"),
    ],
)
def test_what_is_no_yolo_polygon_is_named(tmp_path, first, second, message):
    write_images(tmp_path / "images", "a.png", "b.png")
    for name, text in {"data.yaml": "names: [cup]", "labels/a.txt": first, "labels/b.txt": second}.items():
        write(tmp_path / name, text)
    with pytest.raises(RatersegError, match=message):
        raterseg.scan(tmp_path)


@pytest.mark.parametrize(("heading", "separator"), [("", " "), ("", "\t"), ("X,Y\n", ",")])
def test_a_contour_is_a_point_in_each_row(tmp_path, heading, separator):
    write_images(tmp_path / "images", "a.png", "b.png")
    for case, (rater, side) in [(case, pair) for case in "ab" for pair in (("ann", 10), ("bob", 12))]:
        rows = (f"{x:e}{separator}{y}\n" for x, y in square(side, 3))
        write(tmp_path / f"contours/{case}_{rater}.txt", heading + "".join(rows))
    found = sorted((rater, area) for (_, rater, _), area in areas(tmp_path).items())
    assert found == [("ann", 100)] * 2 + [("bob", 144)] * 2


@pytest.mark.parametrize("text", ["1 5\n2 9\n7 3\n", "0 0.5 0.5 0.1 0.1\n", ""])
@pytest.mark.parametrize("name", ["losses.txt", "boxes/a.txt"])
def test_other_numbers_do_not_displace_mask_files(tmp_path, name, text):
    save(tmp_path / "images/a.png", noise())
    save(tmp_path / "masks/a.png", grey(disc()))
    write(tmp_path / name, text)
    assert list(areas(tmp_path).values()) == [disc().sum()]
