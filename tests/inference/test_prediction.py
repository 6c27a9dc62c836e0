import json
import shutil

import numpy as np
import pytest
import torch
from scipy import stats

import raterseg
from raterseg import RatersegError, RatersegWarning
from raterseg.core.grids import Grid
from raterseg.data.structures import Structures
from raterseg.inference.tiling import run_tiled
from tests.helpers import TINY, disc, noise, pixels, read_csv, save
from tests.networks import preprocessor

RATERS = ("careless", "jagged", "loose", "tight")


def files(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def model(trained):
    return trained("tab")[1]


@pytest.fixture
def images(tmp_path, synthetic):
    picture = pixels(synthetic / "images/039.png")
    save(tmp_path / "in/a/x.png", picture)
    save(tmp_path / "in/b/x.JPG", picture.repeat(2, axis=0)[3:, 5:])
    return tmp_path / "in"


def test_the_folder_has_every_output_at_the_images_size(model, images, tmp_path):
    out = tmp_path / "out"
    assert raterseg.predict_folder(model, images, out) == 2
    masks = {f"{output}/{name}/x.png" for output in ("consensus", "uncertainty", *RATERS) for name in "ab"}
    assert files(out) == {"summary.csv", "predictions.json", *masks}
    assert pixels(out / "tight/b/x.png").shape == (125, 59)
    result = model.predict(images / "a/x.png")
    assert np.array_equal(pixels(out / "loose/a/x.png"), 255 * result.variants["loose"][0])
    bits = stats.bernoulli(result.probabilities()[0].astype(float)).entropy() / np.log(2)
    assert np.abs(pixels(out / "uncertainty/a/x.png") - 255 * bits).max() < 0.51
    summary = read_csv(out / "summary.csv")
    doubts = [(int(row["unfamiliar"]), float(row["disagreement"])) for row in summary]
    assert doubts[0] >= doubts[1] > (0, 0)
    assert next(int(row["area_tight"]) for row in summary if row["image"] == "a/x") == result.variants["tight"].sum()


def test_chosen_outputs_probabilities_and_samples(model, images, tmp_path):
    out, image = tmp_path / "out", images / "a/x.png"
    raterseg.predict_folder(model, image, out, only=["tight"], probabilities=True, samples=2)
    extras = {"probabilities/tight/x.npy", "samples/1/x.png", "samples/2/x.png"}
    assert files(out) == {"tight/x.png", "summary.csv", "predictions.json", *extras}
    stored = np.load(out / "probabilities/tight/x.npy")
    assert stored == pytest.approx(model.predict(image).probabilities("tight"), abs=1e-3)
    assert not np.array_equal(pixels(out / "samples/1/x.png"), pixels(out / "samples/2/x.png"))
    with pytest.raises(RatersegError, match="Did you mean 'tight'"):
        raterseg.predict_folder(model, image, tmp_path / "other", only=["tihgt"])


def test_an_unreadable_image_is_listed_and_the_others_are_predicted(model, images, tmp_path):
    (images / "a/broken.png").write_text("no picture")
    with pytest.raises(RatersegError, match=r"(?s)1 image could not be read; 2 predicted.*broken\.png"):
        raterseg.predict_folder(model, images, tmp_path / "out")
    assert pixels(tmp_path / "out/consensus/a/x.png").shape == (64, 64)
    assert len(read_csv(tmp_path / "out/summary.csv")) == 2


@pytest.mark.parametrize("scale", [np.float32(1), np.uint16(1), np.uint16(16), np.uint16(64)])
def test_other_units_get_a_warning(model, synthetic, scale):
    with pytest.warns(RatersegWarning, match="another scale"):
        model.predict(pixels(synthetic / "images/039.png") * scale)


@pytest.mark.filterwarnings("error::raterseg.RatersegWarning")
def test_the_consensus_is_an_output_like_any_other(model, synthetic):
    result = model.predict(pixels(synthetic / "images/039.png") * np.uint16(257))
    assert np.array_equal(result.probabilities("consensus"), result.probabilities())
    assert np.array_equal(result.labels("consensus"), result.labels())
    assert "consensus" not in result.variants


def test_accents_are_stored_as_written_and_found_in_either_encoding(tmp_path):
    decomposed, typed = (
        raterseg.dataset_from_arrays([noise(seed) for seed in range(6)], [{name: disc(), "b": disc(7)}] * 6)
        for name in ("Zoe\u0308", "Zo\u00eb")
    )
    trained = raterseg.train(decomposed, tmp_path, steps=1, **TINY)
    model = raterseg.load_model(tmp_path)
    assert (model.variants, model.fingerprint) == (("b", "Zoe\u0308"), trained.fingerprint)
    assert model.predict(noise()).variants["Zo\u00eb"].shape == (1, 48, 48)
    assert all(rater.own_output for rater in raterseg.evaluate(model, typed).structures["foreground"].raters)


@pytest.mark.parametrize(
    ("structures", "expected"),
    [({"disc": [128, 255], "cup": [255]}, {"x.png"}), ({"a": [128, 255], "b": [60, 255]}, {"a/x.png", "b/x.png"})],
)
def test_nested_structures_share_a_picture_and_overlapping_ones_do_not(tmp_path, structures, expected):
    labels = (128 * disc(16) + 127 * disc(8)).astype(np.uint8)
    data = raterseg.dataset_from_arrays([noise(seed) for seed in range(5)], [labels] * 5, structures=structures)
    model = raterseg.train(data, method="mv-unet", steps=20, **TINY)
    raterseg.predict_folder(model, save(tmp_path / "x.png", noise()), tmp_path / "out")
    assert files(tmp_path / "out/consensus") == expected
    if "cup" in structures:
        picture = pixels(tmp_path / "out/consensus/x.png")
        assert np.array_equal([np.isin(picture, (128, 255)), picture == 255], model.predict(noise()).consensus)


@pytest.mark.parametrize("seed", range(3))
def test_any_scores_give_nested_and_exclusive_masks(seed):
    scores, names = np.random.default_rng(seed).random((3, 30, 30)), ("outer", "inner", "apart")
    for structures in (
        Structures(names, ((1, 2), (2,), (3,))),
        Structures(names, nested=((1, 0),), exclusive=((0, 2), (1, 2))),
    ):
        outer, inner, apart = structures.decide(scores)
        assert not (inner & ~outer).any()
        assert not (outer & apart).any()
        assert inner[(scores[0] > 0.5) & (scores[1] > 0.5) & (scores[2] < 0.5)].all()


@pytest.mark.parametrize("shape", [(20, 31), (64, 64), (65, 200), (300, 130)])
def test_tiles_blend_back_into_the_image(shape):
    stack, grid, cut = torch.rand(2, 1, *shape), Grid.of_picture(shape), preprocessor().cut
    blended = run_tiled(lambda tiles: torch.stack([cut(stack, grid, x) for x in tiles]), (1, *stack.shape), (1, 64, 64))
    torch.testing.assert_close(blended.logits[0], stack)


def test_rater_names_stay_inside_the_folder_and_come_back(tmp_path):
    names = ["../x", "consensus", "=1+1", "<script>"]
    data = raterseg.dataset_from_arrays([noise(seed) for seed in range(6)], [dict.fromkeys(names, disc())] * 6)
    model = raterseg.train(data, steps=1, **TINY)
    for seed in range(6):
        save(tmp_path / f"in/image-{seed}.png", noise(seed))
    raterseg.predict_folder(model, tmp_path / "in", tmp_path / "out")
    assert {path.name for path in tmp_path.iterdir()} == {"in", "out"}
    assert len(files(tmp_path / "out")) == 6 * 6 + 2
    result = model.predict(noise())
    assert not np.array_equal(result.probabilities("consensus"), result.probabilities())
    assert sorted(raterseg.evaluate_predictions(tmp_path / "out", data).variants) == sorted(names)


def edit_card(change):
    def edit(folder):
        card = json.loads((folder / "model.json").read_text())
        change(card)
        (folder / "model.json").write_text(json.dumps(card))

    return edit


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "model.json").unlink(), "not a model"),
        (lambda folder: (folder / "model.json").write_text('{"format'), "damaged at line 1"),
        (
            lambda folder: (folder / "model.safetensors").write_bytes(b"\0" * 99),
            r"model\.safetensors: missing, damaged",
        ),
        (edit_card(lambda card: card.update(format_version=4)), "Upgrade raterseg"),
        (edit_card(lambda card: card.pop("variants")), "its variants are not"),
        (edit_card(lambda card: card["variants"].pop()), "its variants are not"),
        (edit_card(lambda card: (card["variants"].pop(), card["raters"].pop())), "from another model"),
        (
            edit_card(lambda card: card["known"]["images"][0].update(split="Train")),
            "known.images.0.split: Input should be 'train'",
        ),
        (edit_card(lambda card: card["network"].update(encoder="local-dir:.")), "Unknown encoder"),
        (edit_card(lambda card: card["options"].pop("rank")), "the option rank is missing"),
        (edit_card(lambda card: card["preprocessing"].pop("neighbours")), "preprocessing.neighbours: Field required"),
    ],
)
def test_a_damaged_model_is_refused(trained, tmp_path, damage, message):
    folder = shutil.copytree(trained("tab")[0], tmp_path / "model")
    damage(folder)
    with pytest.raises(RatersegError, match=message):
        raterseg.load_model(folder)


def test_saving_overwrites_nothing(model, tmp_path):
    model.save(tmp_path)
    assert files(tmp_path) == {"model.json", "model.safetensors", "training-log.json"}
    with pytest.raises(RatersegError, match="already holds files"):
        model.save(tmp_path)


def test_a_batch_gives_what_its_images_give_alone(trained, synthetic):
    model, paths = trained("prism")[1], sorted((synthetic / "images").iterdir())[:3]
    alone = [model.predict(path).probabilities() for path in paths]
    arrays = np.stack([np.atleast_3d(pixels(path)) for path in paths])
    images = [raterseg.Image.from_array(np.moveaxis(array, -1, 0), spacing=(2, 2)) for array in arrays]
    for batch in (paths, arrays, images):
        assert np.allclose([each.probabilities() for each in model.predict(batch)], alone, atol=1e-4)
    assert model.predict(images[0]).spacing == (2, 2)
    assert np.array_equal(model.predict(arrays[0].astype(float).tolist()).shape, (64, 64))


def test_a_prediction_shows_plots_and_saves_itself_once(trained, synthetic, tmp_path):
    path = min((synthetic / "images").iterdir())
    prediction = trained("prism")[1].predict(path)
    assert repr(prediction).startswith(f"Prediction(64×64; consensus in px: foreground {prediction.areas()[0]:,}; ")
    assert [text.get_text() for text in prediction.plot(["tight"]).get_legend().get_texts()] == ["consensus", "tight"]
    files = prediction.save(tmp_path)
    assert files[0] == tmp_path / "consensus" / path.name
    assert np.array_equal(pixels(files[-1]) > 0, prediction.variants["tight"][0])
    with pytest.raises(raterseg.RatersegError, match="already exists"):
        prediction.save(tmp_path)
