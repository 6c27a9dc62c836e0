"""The audit with a model. Most tests hand it known probabilities, so that only a few need a network."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.special import expit

import raterseg
from raterseg.audit.audit import audit_dataset
from raterseg.audit.suspects.evidence import Judge, TooLittleError, compare_with
from raterseg.data.synthetic import draw_case
from raterseg.labelling import judges
from tests.helpers import TINY, TINY_FLAGS, disc, noise, read_csv, write_study

SHAPE = (64, 64)
ROWS, COLUMNS = np.indices(SHAPE)
FAULTS = {
    "shifted": lambda mask: np.roll(mask, 7, axis=1),
    "missed": lambda mask: mask & (ROWS > 32),
    "too-large": lambda mask: ndimage.binary_dilation(mask, iterations=7),
    "too-small": lambda mask: ndimage.binary_erosion(mask, iterations=5),
    "other-object": lambda mask: disc(7, (8, 8), SHAPE),
}


def radius(index):
    return 11 + index % 5


def drawn(index, habit=0.0):
    """The true disc of an image, as a rater with an unsteady hand draws it."""
    rng = np.random.default_rng([index, round(10 * habit) % 97])
    return disc(radius(index) + habit + rng.normal(0, 0.4), tuple(32 + rng.normal(0, 0.4, 2)), SHAPE)


def dataset(masks, **more):
    return raterseg.dataset_from_arrays([noise(index, SHAPE) for index in range(len(masks))], masks, **more)


def judged(masks, seen=(), truth=radius, **options):
    """The audit by a model that knows the true discs."""
    data = dataset(masks)

    def predict(cases):
        return ({0: expit(truth(data.cases.index(case)) - np.hypot(ROWS - 32, COLUMNS - 32))} for case in cases)

    judge = Judge(predict, frozenset(data.cases[index] for index in seen))
    return audit_dataset(data, make_judge=lambda drawn: judge, **options)


def suspects(result):
    return {(result.data.cases.index(m.case), m.annotation.rater): m.kind for m in result.suspicious}


def told(result, kind):
    return " ".join(finding.text for finding in result.findings if finding.kind == kind)


def test_each_fault_is_found_named_and_pictured():
    masks = [{"ann": drawn(index)} for index in range(60)]
    for index, spoil in enumerate(FAULTS.values()):
        masks[index]["ann"] = spoil(masks[index]["ann"])
    result = judged(masks)
    assert suspects(result) == {(index, "ann"): kind for index, kind in enumerate(FAULTS)}
    [shifted] = [mask for mask in result.suspicious if mask.kind == "shifted"]
    assert float(shifted.reason.split()[3]) == pytest.approx(7, abs=1)
    assert [example.mask for example in result.examples] == result.suspicious
    assert all([line.label for line in example.view.outlines] == ["the model", "ann"] for example in result.examples)
    assert result.barely_checked == 0


def test_the_evidence_is_what_the_pixels_say():
    rng = np.random.default_rng(0)
    probabilities = expit(40 * ndimage.gaussian_filter(rng.normal(size=SHAPE), 4) - 1)
    masks = [drawn(0), drawn(1) & (ROWS > 30)]
    data = dataset([masks])
    found = compare_with(next(data.structure_masks(data.cases[0])), probabilities, (1, 1))
    for row, mask in enumerate(masks):
        assert found["surely_missed"][row] == pytest.approx((probabilities[~mask] ** 16).sum(), rel=0.02)
        assert found["surely_extra"][row] == pytest.approx(((1 - probabilities[mask]) ** 16).sum(), rel=0.1)
        cuts = [probabilities > level for level in np.linspace(0.02, 0.99, 98)]
        best = max(2 * (cut & mask).sum() / (cut.sum() + mask.sum()) for cut in cuts)
        assert found["best_cut_dice"][row] == pytest.approx(best, abs=0.01)
        centres = [ndimage.center_of_mass(each) for each in (mask, probabilities > 0.5)]
        assert found["shift"][row] == pytest.approx(np.linalg.norm(np.subtract(*centres)))


def test_a_habit_is_no_error_and_shows_without_shared_images():
    habits = {"ann": 0, "bob": 0, "cat": 0, "dan": 0, "eve": 0, "fay": 0, "gus": 0, "loose": 4.5}
    masks = [{name: drawn(index, habit)} for index, (name, habit) in enumerate([*habits.items()] * 10)]
    masks[0] = {"ann": drawn(0, 4.5)}
    result = judged(masks)
    assert suspects(result) == {(0, "ann"): "too-large"}
    ratio = (17.5 / 13) ** 2  # and 11 of the 80 masks are loose
    assert result.model.raters["foreground"]["loose"].area_ratio.value == pytest.approx(ratio ** (69 / 80), rel=0.03)
    assert told(result, "area").startswith("Compared through the model, loose draws the object larger")
    assert "loose" not in {each.ask for each in result.second_opinions}


def test_the_model_says_which_of_two_masks_is_wrong():
    masks = [{"ann": drawn(index), "bob": drawn(index, 0.3)} for index in range(20)]
    masks[3]["bob"] = np.roll(masks[3]["bob"], 14, axis=0)
    assert set(suspects(audit_dataset(dataset(masks)))) == {(3, "ann"), (3, "bob")}
    assert set(suspects(judged(masks))) == {(3, "bob")}
    assert set(suspects(judged(masks, seen=range(20)))) == {(3, "ann"), (3, "bob")}


def test_raters_who_agree_outvote_the_model_unless_it_sees_something_else_entirely():
    masks = [
        {name: drawn(index, habit) for name, habit in zip("abc", (0, 0.3, -0.3), strict=True)} for index in range(20)
    ]
    masks[1] = {name: np.roll(mask, 2, axis=0) for name, mask in masks[1].items()}
    masks[2] = {name: np.roll(mask, 24, axis=0) for name, mask in masks[2].items()}
    assert {image for image, _ in suspects(judged(masks))} == {2}


def test_an_unusual_size_is_cleared_only_by_a_model_that_never_saw_it():
    def truth(index):
        return radius(index) if index else 30

    masks = [{"ann": drawn(index) if index else disc(30, shape=SHAPE)} for index in range(30)]
    assert suspects(audit_dataset(dataset(masks))) == {(0, "ann"): "size"}
    assert suspects(judged(masks, truth=truth)) == {}
    result = judged(masks, seen=[0, 1], truth=truth)
    assert suspects(result) == {(0, "ann"): "size"}
    assert result.barely_checked == 2
    assert "trained on the images of 2 of 30 masks" in told(result, "model-trained-on")


def test_a_few_masks_are_judged_by_their_dice():
    assert suspects(judged([{"ann": drawn(0)}, {"ann": drawn(1)}, {"ann": disc(7, (8, 8), SHAPE)}])) == {
        (2, "ann"): "other-object"
    }


def test_a_poor_model_is_said_to_be_so_and_changes_no_rank():
    masks = [{"ann": drawn(index)} for index in range(20)]
    with pytest.warns(raterseg.RatersegWarning, match="not fit to check"):
        result = judged(masks, truth=lambda index: 3)
    assert result.model is None
    assert [mask.score for mask in result.ranking] == [mask.score for mask in audit_dataset(dataset(masks)).ranking]
    assert result.barely_checked == 20


def test_halves_keep_groups_and_copies_together_and_share_out_a_rare_structure():
    images = [noise(index % 39, SHAPE) for index in range(40)]
    data = raterseg.dataset_from_arrays(images, [drawn(0)] * 40, groups=[str(index // 2) for index in range(40)])
    marked = np.stack([np.ones(40, bool), np.isin(np.arange(40), [10, 20])], axis=1)
    data = replace(data, reader=replace(data.reader, structures=replace(data.structures, names=("common", "rare"))))
    for seed in range(10):
        halves = judges.divide(data, marked, seed)
        assert (halves[::2] == halves[1::2]).all()
        assert halves[0] == halves[39]
        assert halves[10] != halves[20]
        assert 18 <= halves.sum() <= 22
    marked[20, 1] = False
    with pytest.raises(TooLittleError, match="rare is marked on too few"):
        judges.divide(data, marked, 0)


def test_learning_finds_spoiled_masks_with_models_that_never_saw_them(monkeypatch):
    rng = np.random.default_rng(0)
    images, masks = zip(*(draw_case(rng, 64) for _ in range(40)), strict=True)
    masks = [each["tight"] for each in masks]
    masks[5], masks[6] = np.roll(masks[5], 12, axis=1), masks[6] & (ROWS > 32)
    data, judged_by = raterseg.dataset_from_arrays(images, masks), judges._judge

    def checked(data, models, assigned, *rest):
        for case, number in assigned.items():
            assert case.unit not in models[number].card.known.splits(data)
        return judged_by(data, models, assigned, *rest)

    monkeypatch.setattr(judges, "_judge", checked)
    result = raterseg.audit_dataset(data, learn=True, steps=70, **TINY)
    assert {mask.case for mask in result.ranking[:2]} == {data.cases[5], data.cases[6]}
    assert result.model.learned


def test_too_few_images_or_minutes_get_a_statement(cli, tmp_path):
    study = write_study(tmp_path / "study", [{"ann": drawn(index)} for index in range(5)])
    result = cli("audit", study, "-o", tmp_path / "out", "--learn", *TINY_FLAGS)
    assert result.code == 0
    assert "only 5 images, and learning needs 12" in result.err
    assert "model_score" not in read_csv(tmp_path / "out/masks.csv")[0]
    with pytest.warns(raterseg.RatersegWarning, match="no time to learn"):
        raterseg.audit_dataset(dataset([drawn(index) for index in range(12)]), learn=True, minutes=1e-3, **TINY)


def test_the_command_says_which_masks_a_model_trained_on(cli, synthetic, trained, tmp_path):
    assert cli("audit", synthetic, "-o", tmp_path, "--model", trained("prism")[0]).code == 0
    splits = {row["mask"]: row["split"] for row in read_csv(synthetic / "manifest.csv")}
    rows = read_csv(tmp_path / "masks.csv")
    assert all(row["model_trained_on"] == str(int(splits[row["mask"]] == "train")) for row in rows)
    scores = [float(row["score"]) for row in rows]
    assert scores == sorted(scores, reverse=True)
    raters = json.loads((tmp_path / "audit.json").read_text())["model"]["raters"]["foreground"]
    assert raters["tight"]["area_ratio"]["high"] < 1 < raters["loose"]["area_ratio"]["low"]
    assert "Each rater against the model" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("flags", "message"), [(["--minutes", "2"], "Add --learn"), (["--learn", "--model", "m"], "Choose one")]
)
def test_flags_that_do_not_go_together_are_refused(cli, tmp_path, flags, message):
    result = cli("audit", tmp_path / "absent", "-o", tmp_path / "out", *flags)
    assert result.code == 1
    assert message in result.err


def test_a_plain_audit_counts_what_it_cannot_check_and_needs_no_torch(tmp_path):
    cases = [{"ann": drawn(0), "bob": drawn(0, 1)}, {"ann": drawn(1)}, {"bob": drawn(2)}]
    code = "import raterseg, sys; print(*raterseg.audit_dataset(sys.argv[1]).findings, 'torch' in sys.modules)"
    out = subprocess.run(
        [sys.executable, "-c", code, write_study(tmp_path, cases)], capture_output=True, text=True
    ).stdout
    assert "2 of 4 masks could barely be checked" in out
    assert out.endswith("False\n")


def test_second_opinions_go_to_doubtful_images_and_to_raters_who_have_not_drawn_them(tmp_path):
    agreed = [{name: drawn(i, habit) for name, habit in (("ann", 0), ("bob", 0.3), ("odd", 5))} for i in range(6)]
    disputed, lone = {"ann": drawn(6), "odd": FAULTS["other-object"](None)}, [{"ann": drawn(7)}, {"bob": drawn(8, -8)}]
    result = audit_dataset(dataset([*agreed, disputed, *lone]))
    result.write_data(tmp_path)
    rows = read_csv(tmp_path / "second-opinion.csv")
    found = [([case.name for case in result.data.cases].index(row["image"]), row["ask"]) for row in rows]
    assert set(found[:2]) == {(6, "bob"), (8, "ann")}
    assert found[2] == (7, "bob")
    assert [ask for _, ask in found[3:]] == [""] * 6
