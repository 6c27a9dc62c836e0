from dataclasses import replace

import numpy as np
import pytest
import torch

import raterseg
from raterseg.methods.registry import build_method
from raterseg.training.loop.inheriting import inherit_weights
from tests.helpers import TINY, pixels, weights

pytestmark = pytest.mark.filterwarnings("ignore::raterseg.RatersegWarning")


def _without_splits(data):
    return data.with_cases(replace(case, split=None) for case in data.cases)


def _splits(model):
    return {image.pixels: image.split for image in model.card.known.images}


def _areas(model, data):
    predictions = model.predict([each.image for each in data.subset("test")])
    return {name: sum(each.areas(name)[0] for each in predictions) for name in ("consensus", *model.variants)}


@pytest.mark.parametrize(
    "method",
    [
        "prism",
        "tab",
        *(pytest.param(x, marks=pytest.mark.slow) for x in ("multi-net", "mh-unet", "cm-net", "padl", "avap")),
    ],
)
def test_the_old_raters_start_with_the_outputs_that_they_had(method, trained):
    model = trained(method)[1]
    raters = ("anna", *model.card.raters[:2], "kim", *model.card.raters[2:])
    card, members = model.card, len(raters) if method == "multi-net" else 1
    network = build_method(method, replace(card.task, raters=6), card.method_options, card.network, members).eval()
    inherit_weights(network, raters, model)
    images = torch.randn(2, card.network.channels, 64, 64, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        before, after = (
            model.network(images, torch.arange(4)).variants,
            network(images, torch.tensor([1, 2, 4, 5])).variants,
        )
    # TAB's raters attend to each other, so new ones move the old a little.
    assert (before.sigmoid() - after.sigmoid()).abs().mean() < (0.05 if method == "tab" else 1e-5)


@pytest.mark.slow
def test_a_new_raters_masks_alone_leave_the_old_outputs_as_they_draw(trained, synthetic, tmp_path):
    data, base = raterseg.load_dataset(synthetic), trained("prism")[1]
    base = raterseg.personalize(base, data, name="Ada", rater="tight").with_personal_style("wide", "loose")
    new = data.only(mask for mask in data.annotations if mask.rater == "loose")._renamed({"loose": "kim"})
    raterseg.train(new, tmp_path / "model", from_model=base, steps=30, verbose=False)
    model = raterseg.load_model(tmp_path / "model")
    assert model.card.training.chosen["muon_lr"] == pytest.approx(base.card.training.chosen["muon_lr"] / 3)
    before, after = _areas(base, data), _areas(model, data)
    assert set(after) == {*before, "kim"}
    assert after["kim"] > 1.05 * after["consensus"]
    assert after["wide"] == after["loose"]
    for name in ("consensus", "tight", "loose", "Ada"):
        assert after[name] == pytest.approx(before[name], rel=0.15)


def test_no_image_that_the_model_has_seen_gets_into_the_test_split(synthetic):
    data = _without_splits(raterseg.load_dataset(synthetic))
    base = raterseg.train(data.with_cases(data.cases[:20]), steps=1, **TINY)
    model = raterseg.train(data.with_cases(data.cases[5:]), from_model=base, steps=1, seed=7, verbose=False)
    assert _splits(base).items() <= _splits(model).items()
    assert set(model.card.known.splits(data[20:]).values()) == {"train", "val", "test"}

    declared = data.with_cases(
        replace(case, split="test" if index < 25 else "train") for index, case in enumerate(data.cases)
    )
    with pytest.warns(raterseg.RatersegWarning, match="has already seen 16 images"):
        model = raterseg.train(declared, from_model=base, steps=1, verbose=False)
    assert _splits(base).items() <= _splits(model).items()


def test_styles_keep_their_names(trained, synthetic):
    base = trained("styleseg")[1]
    model = raterseg.train(synthetic, from_model=base, steps=1, learning_rate=1e-9, verbose=False)
    assert torch.equal(model.network.order, base.network.order)
    assert model.card.preprocessing == base.card.preprocessing


def test_the_command_refuses_what_would_change_the_network(trained, synthetic, tmp_path, cli):
    folder, before = trained("prism")[0], weights(trained("prism")[1])
    result = cli("train", synthetic, "-o", tmp_path / "a", "--from", folder, "--method", "tab", "--size", "128")
    assert (result.code, "which --method, --size would change" in " ".join(result.err.split())) == (1, True)
    assert cli("train", synthetic, "-o", tmp_path / "b", "--from", folder, "--steps", "1").code == 0
    assert torch.equal(weights(raterseg.load_model(folder)), before)


@pytest.mark.parametrize("name", ["Ada", "tight"])
def test_personalize_updates_a_name_and_nothing_else(name, trained, synthetic, tmp_path):
    first = raterseg.personalize(trained("prism")[1], synthetic, name="Ada", rater="tight", masks=3)
    raterseg.personalize(first, synthetic, tmp_path / "model", name=name, rater="loose", masks=3)
    second, image = raterseg.load_model(tmp_path / "model"), pixels(next((synthetic / "images").iterdir()))
    before, after = first.predict(image), second.predict(image)
    assert second.variants == first.variants
    assert after.areas(name) > before.areas("consensus") > before.areas(name)
    for other in set(first.variants) - {name}:
        assert np.array_equal(before.probabilities(other), after.probabilities(other))
    assert sum(habit.variant == name for habit in second.card.calibration.habits) == 1
