"""The observer study's figures, on masks whose differences are known."""

import json
import shutil
import tracemalloc
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pingouin
import pytest

import raterseg
from raterseg import RatersegError
from raterseg.audit.measuring.measurements import measure
from raterseg.audit.reference import Reference
from raterseg.storage.output import sole_writer
from tests.audit.test_audit import SHAPE, audit, drawings, texts
from tests.helpers import NESTED, disc, grey, noise, read_csv, save, write_csv, write_study
from tests.volumes import save_nifti

RATIO = '[ratios]\nvcdr = { numerator = "cup", denominator = "disc", measure = "vertical_diameter" }\n'
NOTHING = np.zeros(SHAPE, bool)


def written(result, folder):
    raterseg.write_report(result, folder)
    return json.loads((folder / "audit.json").read_text())


def rod(first, last):
    """Along the slices, of which there are 12."""
    mask = np.zeros((12, 20, 20), bool)
    mask[first - 1 : last] = disc(5, shape=(20, 20))
    return mask


def write_rods(folder, cases, order=(0, 1, 2), flips=()):
    """Slices 2 mm apart and rising, however the files store them."""
    affine, rows = np.diag([1.0, 1, 2, 1]), [["image", "mask", "rater"]]
    for axis in flips:
        affine[:, 2 - axis] *= -1
    affine[:, :3] = affine[:, [2 - axis for axis in order[::-1]]]
    for number, masks in enumerate(cases):
        for name, voxels in {"image": noise(number, (12, 20, 20)), **masks}.items():
            save_nifti(folder / f"{number}-{name}.nii", np.flip(voxels, flips).transpose(order), affine)
        rows += [[f"{number}-image.nii", f"{number}-{name}.nii", name] for name in masks]
    return write_csv(folder / "manifest.csv", rows)


def test_pairs_are_in_one_order_with_absent_and_empty_masks(tmp_path):
    small, large = disc(8), disc(12, (24, 26))
    cases = [{"b": large, "a": small}, {"a": small, "c": disc(0)}, {"c": large}]
    study = write_study(tmp_path / "in", cases, "spacing = 0.5")
    document = written(raterseg.audit_dataset(study, tolerance=0.25), tmp_path / "out")
    drawn, empty = read_csv(tmp_path / "out/pairs.csv")
    assert [drawn[key] for key in ("rater_a", "rater_b", "mask_a", "centre_distance")] == [
        "a",
        "b",
        "masks/0-1.png",
        "1",
    ]
    assert float(drawn["jaccard"]) == pytest.approx(small.sum() / large.sum(), 1e-5)
    assert (float(drawn["added_path_length"]), float(drawn["added_path_length_b_to_a"])) == (32, 22)
    assert [empty[key] for key in ("dice", "surface_dice", "centre_distance", "added_path_length")] == [
        "0",
        "0",
        "",
        "0",
    ]
    found = document["structures"]["foreground"]
    assert found["conformity_index"] == pytest.approx(small.sum() / large.sum() / 2)
    assert found["agreement"]["hd95_where_drawn"]["value"] == pytest.approx(float(drawn["hd95"]), 1e-5)
    assert raterseg.audit_dataset(study, tolerance=4).structures["foreground"].pairs[0].surface_dice == 1
    with pytest.raises(RatersegError, match="tolerance is -1"):
        raterseg.audit_dataset(study, tolerance=-1)


def test_a_declared_ratio_has_the_icc_of_its_column(tmp_path):
    rng = np.random.default_rng(0)
    cases = [
        {
            name: np.maximum(disc(20) * np.uint8(128), grey(disc(cup + rng.normal(bias, 1))))
            for bias, name in enumerate("abc")
        }
        for cup in rng.uniform(5, 13, 6)
    ]
    document = written(raterseg.audit_dataset(write_study(tmp_path / "in", cases, NESTED + RATIO)), tmp_path / "out")
    cups = pd.read_csv(tmp_path / "out/measurements.csv").query("structure == 'cup'")
    assert cups["vcdr"].to_numpy() == pytest.approx(cups["vertical_diameter_px"].to_numpy() / 39, 1e-5)
    found = document["structures"]["cup"]["measurements"]["vcdr"]
    expected = pingouin.intraclass_corr(cups, "image", "rater", "vcdr")["ICC"][1]
    assert (found["icc_form"], found["icc"]["value"]) == ("ICC(2,1)", pytest.approx(expected, 1e-4))
    a, b, c = cups.pivot(index="image", columns="rater", values="vcdr").to_numpy().T
    assert found["raters"]["c"]["bias"]["value"] == pytest.approx(np.mean(c - (a + b) / 2), 1e-4)
    paper = (tmp_path / "out/paper.md").read_text()
    assert f"ICC(2,1) of vcdr & -- & {expected:.2f} (" in (tmp_path / "out/tables.tex").read_text()
    assert f"| ICC(2,1) of vcdr | - | {expected:.2f} (" in paper
    assert "On 6 images, 3 raters outlined 2 structures (disc, cup)" in paper


def test_a_ratio_across_files_takes_the_same_raters_denominator(tmp_path):
    save(tmp_path / "image.png", noise())
    radii = {("a", "cup"): 5, ("b", "disc"): 20, ("b", "cup"): 7, ("a", "disc"): 10, ("c", "cup"): 6}
    rows = [["image.png", save(tmp_path / f"{r}.png", grey(disc(r))).name, *who] for who, r in radii.items()]
    write_csv(tmp_path / "manifest.csv", [["image", "mask", "rater", "structure"], *rows])
    (tmp_path / "dataset.toml").write_text(RATIO)
    written(raterseg.audit_dataset(tmp_path), tmp_path / "out")
    found = {
        row["rater"]: row["vcdr"] for row in read_csv(tmp_path / "out/measurements.csv") if row["structure"] == "cup"
    }
    assert found == {"a": f"{9 / 19:.6g}", "b": f"{13 / 39:.6g}", "c": ""}


def test_two_raters_are_subtracted_from_each_other_and_empty_masks_measure_nothing():
    cases = [{"a": disc(r, shape=SHAPE), "b": disc(r + 1, shape=SHAPE)} for r in (5, 8, 11)]
    gaps = [case["a"].sum() - case["b"].sum() for case in cases]
    cases.append({"a": NOTHING, "b": disc(9, shape=SHAPE)})
    for reference, difference, sign in ((None, "a minus b", 1), ("a", "b minus a", -1)):
        found = audit(cases, reference=reference).structures["foreground"].measurements["area_px"]
        assert (found.images, found.difference) == (3, difference)
        assert found.bland_altman.upper.value == pytest.approx(sign * np.mean(gaps) + 1.96 * np.std(gaps, ddof=1))
    unnamed = audit([list(case.values()) for case in cases]).structures["foreground"].measurements["area_px"]
    assert unnamed.icc_form == "ICC(1,1)"


@pytest.mark.parametrize(("order", "flips"), [((0, 1, 2), ()), ((2, 0, 1), (0, 2))])
def test_the_direction_of_a_habit_is_the_patients(order, flips, tmp_path):
    cases = [{"a": rod(2, end), "b": rod(2, end), "tall": rod(2, end + 2)} for end in (7, 8, 9) * 4]
    result = raterseg.audit_dataset(write_rods(tmp_path, cases, order, flips))
    found = result.structures["foreground"]
    offsets = {name: offset.value for name, offset in found.raters["tall"].offset_by_direction.items()}
    assert offsets == pytest.approx({**dict.fromkeys(offsets, 0), "superior": 4})
    assert texts(result, "direction")[0] == "tall draws the object 4.0 mm further superiorly than the others."
    assert found.local_spread.by_direction["superior"].value == pytest.approx(np.std([0, 4], ddof=1))
    views = {panel.label: np.nanmean(panel.values) for panel in result.maps[0].panels}
    assert views["from above"] > 1 > 0 == views["from below"]


def test_a_habit_at_both_ends_is_told_as_one(tmp_path):
    cases = [{"a": rod(4, end), "b": rod(4, end), "tall": rod(2, end + 2)} for end in (7, 8, 9) * 4]
    [text] = texts(raterseg.audit_dataset(write_rods(tmp_path, cases)), "direction")
    assert text.endswith("4.0 mm further inferiorly than the others, and about as much on the opposite side.")


def test_a_missed_lesion_is_no_matter_of_outline(tmp_path):
    first, second = disc(9, (15, 15), SHAPE), disc(9, (45, 40), SHAPE)
    cases = [{"a": first | second, "b": first | second, "c": first}] * 3
    result = audit(cases)
    found = result.structures["foreground"]
    assert (found.lesions.found_by, found.lesions.detection_share.value) == ({2: 3, 3: 3}, pytest.approx(1))
    assert (found.lesions.outline_dice.value, found.local_spread.mean.value) == (1, 0)
    assert (found.raters["c"].found_share.value, found.raters["a"].found_share.value) == (0.5, 1)
    assert "100%) of the disagreement is about whether an object is there" in texts(result, "detection")[0]
    written(result, tmp_path)
    row = read_csv(tmp_path / "lesions.csv")[1]
    expected = {"row": "46", "column": "41", "area_px": str(second.sum()), "found_by": "a; b", "missed_by": "c"}
    assert expected.items() <= row.items()


@pytest.mark.parametrize("shift", [0, 10])
def test_a_card_shows_the_flagged_mask_beside_the_others_if_any_slice_has_both(shift, tmp_path):
    corner = np.zeros((12, 20, 20), bool)
    corner[:, :8, :8] = True
    odd = np.roll(corner & (np.arange(12) == 9)[:, None, None], (shift, shift), (1, 2))
    usual = corner & (np.arange(12) < 6)[:, None, None]
    cases = [{"a": rod(2, 9), "b": rod(2, 9), "c": rod(2, 8)}] * 5 + [{"a": usual, "b": usual, "c": odd}]
    result = raterseg.audit_dataset(write_rods(tmp_path / "in", cases))
    [example] = [example for example in result.examples if example.mask.kind == "other-object"]
    assert example.view.caption.startswith("Axial slice 10 of 12, at z = 18.0 mm" if shift else "Coronal slice")
    assert [bool(outline.paths) for outline in example.view.outlines] == [not shift, not shift, True]
    page = raterseg.write_report(replace(result, examples=(example,)), tmp_path / "out").read_text()
    assert ("a (not on this slice; on 1 to 6)" in page) == bool(shift)
    assert "(empty)" not in page


@pytest.mark.parametrize("lone_marks", [1, 3])
def test_a_lone_mark_comes_first_even_where_empty_masks_are_common(lone_marks):
    cases = [list(case.values()) for case in drawings(dict.fromkeys("abcd", 1), 7)]
    cases[6][:2] = NOTHING, NOTHING
    for case in cases[:lone_marks]:
        case[:3] = [NOTHING] * 3
    result = audit(cases)
    lone = {f"masks[{number}][3]" for number in range(lone_marks)}
    assert {mask.annotation.name for mask in result.ranking[:lone_marks]} == lone
    assert lone <= {example.mask.annotation.name for example in result.examples}
    assert len(result.suspicious) == (lone_marks == 1)


def test_a_conflict_of_two_masks_is_flagged_without_a_yardstick():
    result = audit([{"a": disc(12, (30, 24), SHAPE), "b": disc(12, (30, 36), SHAPE)}])
    assert [(mask.kind, round(mask.dice, 1)) for mask in result.suspicious] == [("conflict", 0.4)] * 2
    assert len(result.examples) == 1
    assert texts(result, "redo") == ["Masks for each rater to check or redo: a (1 of 1), b (1 of 1)."]


def test_a_habit_is_neither_a_conflict_nor_a_mask_to_look_at():
    result = audit(drawings({"tight": 0.65, "loose": 1.1}))
    assert result.structures["foreground"].mean_pairwise_dice < 0.55
    assert not result.examples


def test_one_odd_rater_is_named_once_and_makes_no_habits_for_the_rest():
    result = audit(drawings({"a": 1, "b": 1, "c": 1, "big": 1.3, "bigger": 1.5}))
    main = [finding.text for finding in result.findings if not finding.minor]
    assert main[1].startswith("bigger differs most from the others: Dice 0.")
    [habit] = [text for text in main if "draws" in text]
    assert habit.startswith("bigger draws the object larger")
    assert "So does big (" in habit
    assert {finding.rater for finding in result.findings} == {None, "big", "bigger"}


def test_two_raters_are_compared_by_name():
    result = audit(drawings({"ann": 1, "bob": 1.2}, 5))
    assert texts(result, "area")[0].startswith("bob draws the object larger than ann, by ")
    assert texts(result, "agreement")[1].startswith("Of two raters, neither differs more")


def test_an_edge_that_stops_short_is_named():
    cases = [{**case, "c": case["c"] & np.roll(case["c"], -4, axis=0)} for case in drawings(dict.fromkeys("abc", 1), 8)]
    assert texts(audit(cases), "direction")[0].startswith("c draws the lower edge of the object 3.")


def test_raters_who_mean_other_things_by_their_values_head_the_findings(tmp_path):
    bob, told = (3, 4), "bob uses 3, 4 where ann uses 1, 2"

    def label_map(first, second, radius):
        return disc(radius, (14, 14)) * np.uint8(first) + disc(radius, (34, 34)) * np.uint8(second)

    cases = [{"ann": label_map(1, 2, radius), "bob": label_map(*bob, radius + 1)} for radius in (6, 7, 8)]
    with pytest.warns(raterseg.RatersegWarning, match=told):
        result = raterseg.audit_dataset(write_study(tmp_path / "in", cases))
    first = written(result, tmp_path / "out")["findings"][0]
    assert (first["kind"], first["minor"], told in first["text"]) == ("reading", False, True)
    assert told in (tmp_path / "out/report.html").read_text()


def test_a_folder_takes_one_audit_at_a_time(tmp_path):
    result = audit(drawings({"a": 1, "b": 1}, 2))
    for write in (result.write_data, lambda folder: raterseg.write_report(result, folder)):
        with sole_writer(tmp_path), pytest.raises(RatersegError, match="another run is writing"):
            write(tmp_path)
    assert not list(tmp_path.iterdir())


def test_each_figure_is_a_whole_svg_file_whatever_the_names(tmp_path):
    written(audit(drawings({"a & <b>": 1, "c\x01": 1.1, "d": 1}, 4)), tmp_path)
    figures = {path.stem: ElementTree.parse(path).getroot() for path in (tmp_path / "figures").iterdir()}
    assert {name.split("-")[0] for name in figures} == {
        "agreement",
        "area",
        "boundary",
        "jaggedness",
        "spread",
        "bland",
    }
    assert "a & <b>" in figures["agreement-foreground"].itertext()
    assert len(figures["bland-altman-foreground-area_px"].findall("{*}g/{*}circle")) == 12


def test_memory_does_not_grow_with_the_number_of_structures(tmp_path):
    mask = np.zeros((24, 128, 128), np.uint8)
    mask[1:3, 2:6, 2:6] = mask[-3:-1, -6:-2, -6:-2] = 1  # so that its box is the whole volume
    for rater in "ab":
        save_nifti(tmp_path / f"{rater}.nii", mask, np.eye(4))

    def peak(count):
        rows = [["case", f"{rater}.nii", rater, f"organ{number}"] for rater in "ab" for number in range(count)]
        for row in rows:
            row[1] = shutil.copy(tmp_path / row[1], tmp_path / f"{row[3]}-{row[1]}").name
        data = raterseg.load_dataset(
            write_csv(tmp_path / "manifest.csv", [["case", "mask", "rater", "structure"], *rows])
        )
        tracemalloc.start()
        measure(data, Reference(), (), 2, False)
        largest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return largest

    assert peak(12) < 1.3 * peak(2)


def test_large_omissions_do_not_crowd_out_a_small_lone_mark():
    cases = [[*case.values(), NOTHING] for case in drawings(dict.fromkeys("abc", 1), 12)]
    cases += [[NOTHING] * 3 + [disc(radius, shape=SHAPE)] for radius in (3, 4)]
    told = [example.disagreement for example in audit(cases).examples]
    assert told.count("only 1 of the 4 masks marks something here") == 2


def test_a_data_frame_is_the_file_of_its_name(tmp_path):
    result = audit([*drawings({"a": 1, "b": 1.1}, 3), {"a": disc(5, shape=SHAPE)}])
    result.write_data(tmp_path)
    for name in ("masks", "redo", "images", "pairs", "measurements", "lesions"):
        frame, stored = result.to_frame(name), pd.read_csv(tmp_path / f"{name}.csv")
        assert (list(frame), len(frame)) == (list(stored), len(stored))
        numbers = list(stored.select_dtypes("number"))
        assert frame[numbers].to_numpy(float) == pytest.approx(stored[numbers].to_numpy(float), 1e-5, nan_ok=True)


def test_three_images_show_a_difference_but_no_habit(tmp_path):
    result = raterseg.audit_dataset(
        write_rods(tmp_path / "in", [{"a": rod(2, n), "b": rod(2, n + 2)} for n in (7, 8, 9)])
    )
    assert not texts(result, "direction")
    assert "On these few images, b draws the object 4.1 mm further superiorly" in " ".join(
        texts(result, "possible-habit")
    )
    assert "*</span>" not in raterseg.write_report(result, tmp_path / "out").read_text()


def test_each_figure_of_the_paper_says_what_it_rests_on(tmp_path):
    small, large = disc(8, shape=SHAPE), disc(10, shape=SHAPE)
    cases = [[small, large, large], [small, NOTHING, NOTHING], [NOTHING] * 3, [small, large, NOTHING]]
    result = audit([[np.roll(mask, shift, axis=0) for shift, mask in enumerate(case)] for case in cases])
    found, dice = written(result, tmp_path)["structures"]["foreground"], result.to_frame("pairs")["dice"].to_numpy()
    assert found["empty_pairs"] == 4
    assert found["agreement"]["dice_where_marked"]["value"] == pytest.approx((dice[:3].mean() + dice[9] / 3) / 3)
    assert "That counts 4 pairs of empty masks as full agreement." in texts(result, "agreement")[0]
    paper = (tmp_path / "paper.md").read_text()
    for row in ("Images | 4", "with a mark | 3", "two drawn masks | 2", "for area | 2", "spread | 1 image, 1 in part"):
        assert row in paper
