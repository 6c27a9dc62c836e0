"""prism, and personal styles."""

import numpy as np
import pytest
import torch

import raterseg
from raterseg import RatersegError
from raterseg.data.synthetic import PLANTED, draw_lobed_case
from raterseg.methods.matching import assign_styles
from raterseg.methods.prism.method import PrismOptions
from raterseg.methods.prism.style_count import best_count, priced_error
from raterseg.model.calibration.habits import measure_habits
from tests.helpers import NESTED, TINY, disc, noise, pixels, read_csv, write_study

IMAGE = "images/039.png"


def assigned(errors, images, strict=True):
    return assign_styles(torch.tensor(errors), torch.tensor(images), torch.ones(len(images), 1), 1.5, strict).tolist()


def test_an_images_masks_go_to_different_styles():
    errors = [[0.1, 0.9], [0.1, 0.8], [0.1, 0.7], [0.2, 0.1]]
    assert assigned(errors, [0, 0, 1, 1]) == [0, 1, 0, 1]
    assert assigned(errors, [0, 0, 0, 1]) == [0, 0, 1, 1]
    assert assigned(errors, [0, 0, 1, 1], strict=False) == [0, 0, 0, 1]


def test_single_masks_are_spread_unless_they_clearly_belong_together():
    assert assigned([[0.10, 0.11], [0.10, 0.14]], [0, 1]) == [1, 0]
    assert assigned([[0.10, 0.51], [0.10, 0.54]], [0, 1]) == [0, 0]


def test_a_style_has_to_earn_its_place():
    assert best_count({1: 0.050, 2: 0.045, 3: 0.041}, 0) == 1
    assert best_count({1: 0.15, 2: 0.05, 3: 0.045}, 0.05) == 2
    assert best_count({1: 0.002, 2: 0.0005}, 0) == 1


def test_a_near_tie_goes_to_the_fewest_styles():
    errors = {1: 0.1488, 2: 0.1236, 3: 0.1102}
    assert [priced_error(*each) for each in errors.items()] == pytest.approx([0.1588, 0.1589, 0.1582], abs=1e-4)
    assert (best_count(errors, 0), best_count(errors, PrismOptions().style_margin)) == (3, 1)


@pytest.mark.parametrize("count", [pytest.param(1, marks=pytest.mark.slow), 2])
def test_auto_finds_the_planted_styles_though_their_areas_are_equal(count, tmp_path):
    rng = np.random.default_rng(0)
    images, masks = zip(*(draw_lobed_case(rng, 64, PLANTED[count] * (2 // count)) for _ in range(50)), strict=True)
    data = raterseg.dataset_from_arrays(images, [dict(zip("ab", drawn, strict=True)) for drawn in masks])
    raterseg.train(data, tmp_path, ignore_raters=True, steps=110, **TINY)
    model = raterseg.load_model(tmp_path)
    assert len(model.variants) == count
    assert f"support {count} style" in model.describe()
    if count == 2:
        groups = raterseg.evaluate(model, data).structures["foreground"].styles.groups
        assert groups[0].style != groups[1].style
        assert min(group.as2 for group in groups) >= 0.7


def test_raters_are_described(cli, trained):
    printed = cli("describe", trained("prism")[0]).out
    assert "tight: smaller" in printed
    assert "loose: larger" in printed


def test_habits_are_measured_against_the_consensus():
    rows, columns = np.indices((48, 48)) - 24
    jagged = np.hypot(rows, columns) < 12 + 2 * np.sin(12 * np.arctan2(rows, columns))
    masks = np.stack([disc(12), disc(15), disc(15.1), jagged, disc(0)])[:, None]
    wide, twin, rough, none = measure_habits([torch.from_numpy(masks - 0.5)], ["wide", "twin", "rough", "none"], ["x"])
    assert wide.area == pytest.approx(disc(15).sum() / disc(12).sum(), abs=1e-3)
    assert (wide.alike, twin.alike, rough.alike) == ("twin", "wide", None)
    assert [str(habit).split(" (")[0] for habit in (wide, rough, none)] == [
        "larger",
        "same size as the consensus, with a rougher outline",
        "empty",
    ]
    [of_nothing] = measure_habits([torch.from_numpy(masks[[4, 1]] - 0.5)], ["wide"], ["x"])
    assert str(of_nothing) == "cannot be described, as the consensus is empty"


def test_spread_scales_the_offsets(trained, synthetic):
    model = trained("prism")[1]
    results = [model.with_spread(spread).predict(synthetic / IMAGE) for spread in (0, 0.3, 1, 2)]
    assert np.array_equal(results[0].variants["loose"], results[2].consensus)
    assert np.all(np.diff([result.variants["loose"].sum() for result in results]) > 0)
    assert np.array_equal(results[3].probabilities(), results[2].probabilities())
    with pytest.raises(RatersegError, match="0 or more"):
        model.with_spread(-1)


def test_samples_are_whole_shapes_that_differ(trained, synthetic):
    samples = trained("prism")[1].predict(synthetic / IMAGE).sample(12)[:, 0]
    independent = np.random.default_rng(0).random(samples.shape) < samples.mean(axis=0)
    assert len({sample.tobytes() for sample in samples}) > 8
    assert np.abs(np.diff(samples)).sum() < 0.5 * np.abs(np.diff(independent)).sum()


def test_the_summary_has_each_images_range_of_areas(cli, trained, synthetic, tmp_path):
    assert cli("predict", trained("prism")[0], synthetic / IMAGE, "-o", tmp_path).code == 0
    [row] = read_csv(tmp_path / "summary.csv")
    areas = [np.count_nonzero(pixels(tmp_path / rater / "039.png")) for rater in ("tight", "loose")]
    assert [int(row["min_area"]), int(row["max_area"])] == areas


@pytest.mark.slow
def test_a_new_person_is_learned_from_five_masks_and_nothing_else_changes(cli, synthetic, tmp_path):
    before = raterseg.train(synthetic, tmp_path / "old", exclude_raters=["loose"], steps=100, **TINY)
    done = cli("personalize", tmp_path / "old", synthetic, "--name", "loose", "--masks", 5, "-o", tmp_path / "new")
    assert (done.code, "larger" in done.out) == (0, True)
    after = raterseg.load_model(tmp_path / "new")
    old, new = (model.predict(synthetic / IMAGE) for model in (before, after))
    for variant in (None, *before.variants):
        assert np.array_equal(old.probabilities(variant), new.probabilities(variant))
    assert (np.array_equal(old.sample(4), new.sample(4)), old.disagreement) == (True, new.disagreement)
    scores = {found.rater: found for found in raterseg.evaluate(after, synthetic).structures["foreground"].raters}
    assert scores["loose"].dice.value > scores["loose"].consensus_dice.value + 0.08


@pytest.mark.parametrize(("method", "closest"), [("tab", "tight"), ("styleseg", "style-1")])
def test_other_methods_take_their_closest_variant(trained, synthetic, method, closest):
    model = raterseg.personalize(trained(method)[1], synthetic, name="me", rater="tight", masks=40)
    result = model.predict(synthetic / IMAGE)
    assert np.array_equal(result.probabilities("me"), result.probabilities(closest))


def test_fitted_and_borrowed_styles_stack(trained, synthetic, tmp_path):
    model = trained("prism")[1].with_personal_style("first", "loose")
    model = raterseg.personalize(model, synthetic, name="second", rater="tight", masks=28)
    model.with_personal_style("third", "second").save(tmp_path)
    areas = {
        name: mask.sum() for name, mask in raterseg.load_model(tmp_path).predict(synthetic / IMAGE).variants.items()
    }
    assert areas["first"] == areas["loose"] > 1.3 * areas["second"] == 1.3 * areas["third"]


def test_a_few_masks_without_a_dataset_toml_are_read_in_the_models_values(tmp_path):
    mask = np.where(disc(5), 255, 128 * disc(12)).astype(np.uint8)
    model = raterseg.train(write_study(tmp_path / "all", [{"a": mask}] * 6, NESTED), steps=1, **TINY)
    declared, bare = (
        write_study(tmp_path / name, [{"me": mask}], config) for name, config in (("a", NESTED), ("b", ""))
    )
    first, second = (raterseg.personalize(model, data, name="me").predict(noise()) for data in (declared, bare))
    assert np.array_equal(first.probabilities("me"), second.probabilities("me"))


@pytest.mark.parametrize(
    ("method", "asked", "message"),
    [
        ("prism", {"name": "Tight"}, "already has an output"),
        ("prism", {"name": "consensus"}, "already has an output"),
        ("prism", {"name": " "}, "cannot name a style"),
        ("prism", {"name": "me"}, "Say whose to learn"),
        ("prism", {"name": "me", "rater": "tihgt"}, "Did you mean 'tight'"),
        ("mv-unet", {"name": "me", "rater": "tight"}, "single output"),
    ],
)
def test_what_cannot_be_personalised_is_explained(trained, synthetic, method, asked, message):
    with pytest.raises(RatersegError, match=message):
        raterseg.personalize(trained(method)[1], synthetic, **asked)
