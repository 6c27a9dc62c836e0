"""What is said about a folder: questions, reasons, the preview, and the files that are passed over."""

import io

import numpy as np
import pytest

import raterseg
from raterseg import RatersegError, RatersegWarning
from raterseg.cli import terminal
from raterseg.discovery.detect import find_layout
from raterseg.discovery.images import every, images_alone
from raterseg.io.listing import list_folder
from tests.data.test_instances import cells
from tests.discovery.studies import Study
from tests.exports import areas, square, write_coco, write_images
from tests.helpers import disc, grey, noise, pixels, read_csv, save

NESTED = {"x/{n}.png": "image", "aa/{n}.png": "/aa/a", "bb/{n}.png": "/bb/inner"}
RATERS = {"x/{n}.png": "image", **{f"{name}/{{n}}.png": f"{name}//a" for name in ("ann", "bob", "cy")}}


def build(folder, files, count=3):
    study = Study(folder, np.random.default_rng(1))
    for n in range(count):
        study.case(files, n=n)
    return study


def test_a_question_has_the_line_that_answers_it(cli, tmp_path):
    build(tmp_path / "in", NESTED)
    done = cli("fuse", tmp_path / "in", "-o", tmp_path / "out")
    assert (done.code, (tmp_path / "out").exists()) == (1, False)
    assert "'aa' and 'bb' lie one inside the other" in done.err
    assert "2 structures (aa, bb)\n     --pattern '{structure}/{case}.png'\n" in done.err


@pytest.mark.parametrize("command", ["scan", "audit"])
@pytest.mark.parametrize(("typed", "code", "is_saved"), [("2\ny\n", 0, True), ("9\n2\n\n", 0, False), ("", 1, False)])
def test_at_a_terminal_the_user_picks_a_reading_and_may_save_it(
    cli, tmp_path, monkeypatch, command, typed, code, is_saved
):
    build(tmp_path / "in", NESTED)
    monkeypatch.setattr(terminal, "can_ask", lambda: True)
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    done = cli(command, tmp_path / "in", *["-o", tmp_path / "out"] * (command == "audit"))
    assert (done.code, (tmp_path / "in/manifest.csv").exists()) == (code, is_saved)
    if is_saved:
        assert {row["rater"] for row in read_csv(tmp_path / "in/manifest.csv")} == {"aa", "bb"}


@pytest.mark.parametrize(("decoy", "reason"), [("majority", "a fusion"), ("union", "a fusion"), ("view", "a field")])
def test_a_mask_that_nobody_drew_is_listed_with_its_reason_unless_a_pattern_asks_for_it(tmp_path, decoy, reason):
    build(tmp_path, RATERS | {"dee/{n}.png": decoy})
    assert [why[: len(reason)] for why in raterseg.scan(tmp_path).unplaced.values()] == [reason] * 3
    assert raterseg.scan(tmp_path, patterns="{rater=ann|DEE}/{case}.png").data.raters == ["ann", "dee"]


def test_a_fusion_that_equals_the_middle_rater_is_told_by_its_name(tmp_path):
    for case in range(3):
        save(tmp_path / f"images/{case}.png", noise(case))
        for name, column in (("expert_1", 20), ("expert_2", 22), ("expert_3", 24), ("est_GT", 22)):
            save(tmp_path / f"{name}/{case}.png", grey(disc(8, (24, column))))
    assert raterseg.scan(tmp_path).data.raters == ["expert_1", "expert_2", "expert_3"]


@pytest.mark.parametrize(
    ("files", "doubt"),
    [
        ({"x/{n}.png": "image", "mask/{n}.png": "view"}, "as a field of view is"),
        ({"x/{n}.png": "image", "reader1/{n}.png": "//a", "reader2/{n}.png": "//b"}, "do not overlap"),
        ({"x/{n}.png": "image", "ann/{n}.png": "//a", "bob/other-name-{n}{n}7.png": "//a"}, "no image goes with 3"),
        ({"ann/{n}.png": "image", "ann/{n}_m.png": "//a", "bob/{n}_m.png": "//b"}, "no image in its own folder"),
        ({"x/{n}.png": "image", "segmentations/{n}.png": "preview"}, "holds no masks"),
    ],
)
def test_what_the_pixels_do_not_bear_out_is_not_taken(tmp_path, files, doubt):
    build(tmp_path, files)
    with pytest.raises(RatersegError, match=doubt):
        find_layout([tmp_path])


def test_folders_that_never_mark_the_same_image_are_not_taken_for_raters(tmp_path):
    for case in range(4):
        save(tmp_path / f"x/{case}.png", noise(case))
        for number, name in enumerate(("crack", "dent")):
            save(tmp_path / f"{name}/{case}.png", grey(disc(8 * (case % 2 == number))))
    with pytest.raises(RatersegError, match=r"raters or structures.\n  1\..*2 structures"):
        find_layout([tmp_path])


def test_masks_in_a_format_that_is_not_read_stop_the_reading_unless_they_are_the_others_source(tmp_path):
    build(tmp_path, RATERS)
    np.save(tmp_path / "ann/0.npy", disc())
    assert list(raterseg.scan(tmp_path).unplaced) == ["ann/0.npy"]
    (tmp_path / "ann/0.png").unlink()
    with pytest.raises(RatersegError, match=r"ann/0\.npy .* does not read \.npy"):
        raterseg.scan(tmp_path)


def test_a_label_map_beside_a_structures_file_gives_a_structure_for_each_value(tmp_path):
    save(tmp_path / "a.png", noise())
    save(tmp_path / "capsule/a.png", grey(disc(9)))
    save(tmp_path / "regions/a.png", np.uint8(disc(2) + 2 * disc(3, (5, 5))))
    found = {key[2]: area for key, area in areas(tmp_path, patterns="{structure}/{case}.png").items()}
    assert found == {"capsule": disc(9).sum(), "regions-1": disc(2).sum(), "regions-2": disc(3).sum()}


def test_the_preview_shows_each_raters_contour_and_overwrites_nothing(cli, tmp_path):
    build(tmp_path / "in", RATERS | {"$_$/{n}.png": "$_$//a"})
    assert cli("scan", tmp_path / "in", "--preview", tmp_path / "sheet.png").code == 0
    sheet = pixels(tmp_path / "sheet.png")[:-60].astype(int)
    is_yellow = (sheet[..., 0] - sheet[..., 2] > 120).any(axis=0)
    assert [part.any() for part in np.array_split(is_yellow, 5)] == [False, True, True, True, True]
    assert "must be a new .png" in cli("scan", tmp_path / "in", "--preview", tmp_path / "sheet.png").err


def test_predict_finds_the_images_as_scan_does_and_names_the_rest(trained, tmp_path):
    build(tmp_path / "in", {"p{n}/ct.png": "image", "p{n}/ann.png": "ann//a", "p{n}/bob.png": "bob//a"}, 2)
    (tmp_path / "in/notes.txt").write_text("x")
    with pytest.warns(RatersegWarning) as heard:
        assert raterseg.predict_folder(trained("tab")[1], tmp_path / "in", tmp_path / "out") == 2
    assert [str(each.message) for each in heard if "Passed over" in str(each.message)] == [
        "Passed over as masks: 4 files (p0/ann.png, p0/bob.png, p1/ann.png, p1/bob.png).",
        "Passed over as no images: 1 file (notes.txt).",
    ]
    save(tmp_path / "new/plain.png", grey(disc()))
    (tmp_path / "new/slide.czi").write_text("x")
    with pytest.raises(RatersegError, match=r"(?s)1 predicted.*slide\.czi: raterseg does not read"):
        raterseg.predict_folder(trained("tab")[1], tmp_path / "new", tmp_path / "more")


def test_many_files_are_named_by_their_folders():
    names = [f"{rater}/{case}.png" for rater in ("ann", "bob") for case in range(20)]
    assert every([*names, "odd.tif"]) == "20 of ann/*.png, 20 of bob/*.png, odd.tif"


def test_outlines_without_labels_are_checked_on_their_pixels_as_masks_are(tmp_path):
    def write(folder, corner, side):
        for n in range(3):
            (tmp_path / folder).mkdir(exist_ok=True)
            (tmp_path / f"{folder}/{n}.txt").write_text("\n".join(f"{x} {y}" for x, y in square(side + n, corner)))

    write_images(tmp_path / "x", "0.png", "1.png", "2.png")
    write("aa", 2, 12)
    write("bb", 3, 12)
    assert raterseg.scan(tmp_path).data.raters == ["aa", "bb"]
    write("bb", 22, 12)
    assert raterseg.scan(tmp_path).data.structures.names == ("aa", "bb")
    write("bb", 5, 5)
    with pytest.raises(RatersegError, match="one inside the other"):
        raterseg.scan(tmp_path)


def test_numbered_cells_that_fill_the_image_are_masks_under_any_name(tmp_path):
    rng = np.random.default_rng(0)
    for n in range(2):
        save(tmp_path / f"w{n}/dapi.png", noise(n, (96, 96)))
        save(tmp_path / f"w{n}/kim.png", cells(rng, 40 + n, radius=99))
    assert [item.objects.max() for item in raterseg.scan(tmp_path).data] == [40, 41]


def test_an_empty_file_among_exports_is_not_passed_over(tmp_path):
    write_images(tmp_path, "a.png")
    write_coco(tmp_path / "ann.json", {"a.png": {"lesion": 9}})
    (tmp_path / "bob.json").touch()
    with pytest.raises(RatersegError, match=r"bob\.json: the file is empty"):
        raterseg.scan(tmp_path)
    with pytest.warns(RatersegWarning, match="Skipped"):
        [skipped] = raterseg.scan(tmp_path, skip_bad=True).data.skipped
    assert skipped.startswith(f"{tmp_path.name}/bob.json")


def test_a_blank_picture_among_images_is_an_image(tmp_path):
    files = [*write_images(tmp_path, "000.png", "001.png"), save(tmp_path / "black.png", grey(disc(0)))]
    assert images_alone(list_folder(tmp_path)) == (files, {})


def test_scan_fits_on_a_screen_and_shows_a_manifest_too(cli, tmp_path):
    build(tmp_path / "in", RATERS | {"dee/{n}.png": "view"}, count=30)
    short, long = (cli("scan", tmp_path / "in", *flags).out for flags in (["-o", tmp_path / "a.csv"], ["-v"]))
    assert (short.count("\n"), short.count("a field of view"), long.count("a field of view")) == (10, 1, 30)
    assert short.endswith(f"Next: raterseg audit {tmp_path / 'a.csv'} -o audit\n")
    assert "Masks by rater: ann 30, bob 30, cy 30" in cli("scan", tmp_path / "a.csv").out
