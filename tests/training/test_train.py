from concurrent.futures import ThreadPoolExecutor
from itertools import islice, pairwise

import numpy as np
import pytest
import timm
import torch

import raterseg
from raterseg import RatersegError, RatersegWarning
from raterseg.core.processes import Processes
from raterseg.methods.batch import Batch
from raterseg.methods.unnamed.mv_unet import MeanVoteUnet
from raterseg.training.augment import Augmentation
from raterseg.training.cache.batches import Batches
from raterseg.training.cache.cache import Cache
from raterseg.training.loop import checkpoints
from raterseg.training.loop.validation import Validation
from raterseg.training.plan import budget
from tests.helpers import TINY, disc, grey, noise, save, weights, write_study
from tests.networks import preprocessor

WHOLE = np.s_[0:1, 0:64, 0:64]
BOTH = {"a": disc(9), "b": disc(12)}


def arrays(masks, **columns):
    return raterseg.dataset_from_arrays([noise(seed) for seed in range(len(masks))], masks, **columns)


def test_the_outputs_follow_the_names():
    named, partly = arrays([BOTH] * 6), arrays([{**BOTH, "": disc(7)}] * 6)
    assert raterseg.train(named, steps=1, **TINY).variants == ("a", "b")
    assert raterseg.train(named, steps=1, exclude_raters=["a"], **TINY).variants == ("b",)
    assert raterseg.train(named, steps=1, ignore_raters=True, styles=2, **TINY).variants == ("style-1", "style-2")
    assert raterseg.train(named, steps=1, styles=1, **TINY).variants == ("a", "b", "style-1")
    assert raterseg.train(partly, steps=1, **TINY).variants[:3] == ("a", "b", "style-1")
    taken = arrays([{"style-1": disc(), "": disc(7)}] * 6)
    assert raterseg.train(taken, steps=1, styles=1, **TINY).variants == ("style-1", "style-2")


@pytest.mark.parametrize("styles", [1, 10])
def test_any_number_of_styles(styles):
    model = raterseg.train(arrays([BOTH] * 6), steps=2, styles=styles, ignore_raters=True, **TINY)
    assert len(model.predict(noise()).variants) == styles


@pytest.mark.filterwarnings("ignore::raterseg.RatersegWarning")
@pytest.mark.parametrize("method", ["prism", "tab", "styleseg", "d-lema"])
@pytest.mark.parametrize(("images", "batch_size"), [(5, 4), (3, 8), (1, 1)])
def test_few_images_train(method, images, batch_size):
    model = raterseg.train(arrays([{"a": disc()}] * images), method=method, epochs=2, batch_size=batch_size, **TINY)
    assert np.isfinite(model.predict(noise()).probabilities()).all()


def test_rare_raters_get_a_statement():
    masks = [BOTH, BOTH, {**BOTH, "once": disc()}, BOTH, {"late": disc()}]
    with pytest.warns(RatersegWarning) as seen:
        model = raterseg.train(arrays(masks, splits=["train"] * 3 + ["val", "test"]), steps=1, **TINY)
    assert model.variants == ("a", "b", "once")
    assert ["late" in str(seen[0].message), "once (1)" in str(seen[1].message)] == [True, True]


def test_mixed_sizes_depths_and_channels_train_together():
    shapes = [(50, 70), (33, 90), (101, 47), (64, 64)]
    images = [
        noise(0, shapes[0]),
        noise(1, (*shapes[1], 3)),
        np.dstack([noise(2, (*shapes[2], 3)), np.full(shapes[2], 255, np.uint8)]),
        noise(3, shapes[3]) * np.uint16(257),
    ]
    data = raterseg.dataset_from_arrays(images, [disc(shape=shape) for shape in shapes], splits=["train"] * 3 + ["val"])
    model = raterseg.train(data, steps=2, **TINY)
    assert [model.predict(image).consensus.shape[1:] for image in images] == shapes
    assert model.predict(images[3]).probabilities() == pytest.approx(
        model.predict(noise(3, shapes[3])).probabilities(), abs=1e-4
    )


def test_the_same_seed_gives_the_same_model():
    state = torch.get_rng_state()
    first, again, other = (
        weights(raterseg.train(arrays([BOTH] * 6), steps=3, seed=seed, **TINY)) for seed in (0, 0, 1)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


def test_the_last_checkpoint_within_chance_of_the_best_is_kept(tmp_path, monkeypatch):
    scores, snapshots = iter([0.9, 0.89, 0.87]), []

    def scripted(network, batches, are_patches):
        snapshots.append(torch.cat([tensor.flatten().float() for tensor in network.state_dict().values()]))
        return Validation(next(scores), torch.zeros(0), inputs=4)

    monkeypatch.setattr(checkpoints, "validate", scripted)
    data = raterseg.dataset_from_arrays([noise(n) for n in range(6)], [disc(9)] * 6, splits=["train"] * 2 + ["val"] * 4)
    model = raterseg.train(data, tmp_path, method="mv-unet", steps=30, **TINY)
    assert [(entry.step, entry.kept) for entry in model.history] == [(10, True), (23, True), (30, False)]
    assert torch.equal(weights(model), snapshots[1])
    assert torch.equal(weights(raterseg.load_model(tmp_path)), snapshots[1])


def test_a_non_finite_loss_stops_and_keeps_the_last_good_checkpoint(tmp_path, monkeypatch):
    factors, loss = iter([1.0] * 12 + [torch.nan]), MeanVoteUnet.loss
    monkeypatch.setattr(MeanVoteUnet, "loss", lambda self, batch: loss(self, batch) * next(factors))
    with pytest.raises(RatersegError, match=r"loss became nan at step 13\. The last good checkpoint"):
        raterseg.train(arrays([BOTH] * 6), tmp_path, method="mv-unet", steps=40, **TINY)
    assert weights(raterseg.load_model(tmp_path)).isfinite().all()


def test_a_failed_download_names_the_ways_on_and_substitutes_nothing(tmp_path, monkeypatch):
    create, asked = timm.create_model, []

    def offline(name, pretrained=False, **arguments):
        if pretrained:
            asked.append(name)
            raise ConnectionError("no route")
        return create(name, **arguments)

    monkeypatch.setattr(timm, "create_model", offline)
    with pytest.raises(RatersegError, match=r"(?s)no route.*encoder_weights.*pretrained=False"):
        raterseg.train(arrays([BOTH] * 6), tmp_path / "model", method="tab", recipe="paper", verbose=False)
    assert asked == ["resnet34.tv_in1k"]
    assert not (tmp_path / "model").exists()


def test_the_split_is_saved_with_the_model(tmp_path):
    data = arrays([BOTH] * 10)
    model = raterseg.train(data, tmp_path, steps=1, **TINY)
    tested = raterseg.load_model(tmp_path).card.known.among(data, "test")
    scored = raterseg.evaluate(model, data).details["foreground"]
    assert [image.case.name for image in scored] == [case.name for case in tested]
    assert len(scored) == 2


def test_minutes_count_from_the_start_of_the_command(monkeypatch):
    now = [20.0]
    monkeypatch.setattr(budget.time, "monotonic", lambda: now[0])
    clock = budget.Clock(budget.Budget(None, 1), started=0)
    clock.closing_seconds = 5
    now[0] = 35
    assert (clock.progress(9), clock.seconds_left(9)) == (0.5, 15)
    now[0] = 50
    assert clock.progress(9) == 1


@pytest.mark.parametrize("schedule", ["one-cycle", "polynomial"])
def test_the_rate_falls_to_zero_at_the_end(schedule):
    rates = [budget.lr_factor(schedule, progress) for progress in np.linspace(0.1, 1, 10)]
    assert all(before > after for before, after in pairwise(rates))
    assert (rates[0], rates[-1]) == pytest.approx((1 if schedule == "one-cycle" else 0.9**0.9, 0))


def test_patches_train_and_predict_at_full_resolution():
    masks = [np.random.default_rng(seed).random((90, 150)) < 0.2 for seed in range(4)]
    data = raterseg.dataset_from_arrays([grey(mask) for mask in masks], masks, splits=["train", "train", "val", "test"])
    model = raterseg.train(data, method="mv-unet", steps=2, **{**TINY, "patches": None})
    assert (model.card.preprocessing.input_shape, model.card.preprocessing.patch_scale) == ((64, 64), 1.0)
    assert model.predict(noise(0, (40, 200))).sample(2).shape == (2, 1, 40, 200)
    batch = next(
        Batches(Cache(data, preprocessor(patch_scale=1.0), False), [], 6, seed=0).endless([(data,)], Processes())
    )
    assert torch.equal(batch.images, batch.masks)


@pytest.mark.parametrize("processes", [1, 2, 3])
def test_each_pass_shows_every_image_once_over_all_processes(processes):
    data = arrays([disc(radius) for radius in range(5, 12)])
    batches = Batches(Cache(data, preprocessor(), False), [], 2, seed=0)
    ranks = [batches.endless([(data,)], Processes(processes, 1, rank)) for rank in range(processes)]
    steps = islice(zip(*ranks, strict=True), 7)
    areas = torch.cat([batch.masks.sum(dim=(1, 2, 3)) for step in steps for batch in step]).tolist()
    assert len(set(areas[:7])) == len(set(areas[7:14])) == 7
    assert areas[:7] != areas[7:14]


def test_two_runs_can_build_one_cache_at_once(tmp_path, monkeypatch):
    monkeypatch.setenv("RATERSEG_CACHE", str(tmp_path))
    data = arrays([disc(radius) for radius in range(5, 15)])
    with ThreadPoolExecutor(4) as pool:
        caches = list(pool.map(lambda _: Cache(data, preprocessor(), False), range(4)))
    assert len({float(cache.masks(9, WHOLE).sum()) for cache in caches}) == len(list(tmp_path.iterdir())) == 1


def test_the_cache_is_reused_until_a_file_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("RATERSEG_CACHE", str(tmp_path / "cache"))
    write_study(tmp_path, [{"a": disc(9, shape=(64, 64))}])

    def cached_area():
        return Cache(raterseg.load_dataset(tmp_path), preprocessor(), False).masks(0, WHOLE).sum()

    assert cached_area() == disc(9).sum()
    with monkeypatch.context() as patch:
        patch.delattr(Cache, "_build")
        assert cached_area() == disc(9).sum()
    save(tmp_path / "masks/0-0.png", grey(disc(5, shape=(64, 64))))
    assert cached_area() == disc(5).sum()


def test_augmentation_moves_an_image_and_its_masks_alike():
    torch.manual_seed(0)
    shapes = torch.from_numpy(np.stack([disc(9, (15, 20 + 9 * i), (48, 64)) for i in range(3)])).float()[:, None]
    index = torch.tensor([0, 0, 1, 2, 2])
    batch = Batch(shapes, shapes[index], index, index, torch.ones(5, 1))
    moved = Augmentation((True, True))(batch)
    for image, mask, original in zip(moved.images[index], moved.masks, batch.masks, strict=True):
        assert torch.stack([image.flatten(), mask.flatten()]).corrcoef()[0, 1] > 0.9999
        assert not torch.equal(mask, original)
