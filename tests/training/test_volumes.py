"""The plan for volumes, and what a 3D model can do."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import raterseg
from raterseg.core.crops import Crop, whole_box
from raterseg.core.errors import RatersegError, RatersegWarning
from raterseg.core.processes import Processes
from raterseg.data.masks.settled import PackedMask, SettledSource
from raterseg.data.masks.structure_masks import StructureMasks
from raterseg.methods.batch import Batch
from raterseg.metrics.overlap import dice
from raterseg.model.calibration.cuts import CutTrials
from raterseg.model.settings import Settings
from raterseg.training.augment import Augmentation
from raterseg.training.loop import checkpoints, fitting
from raterseg.training.loop.checkpoints import _by_chance
from raterseg.training.plan.plan import make_plan
from raterseg.training.plan.text import describe_plan
from tests.volumes import ball, save_nifti

SMALL = (8, 16, 16)


def study(shape=SMALL, spacing=(2, 1, 1), count=8, radius=5, contrast=9):
    rng, images, masks = np.random.default_rng(0), [], []
    for _ in range(count):
        place = {"shape": shape, "centre": tuple(rng.uniform(0.4, 0.6, 3) * shape), "spacing": spacing}
        images.append(raterseg.Image.from_array(contrast * ball(radius, **place) + rng.random(shape), spacing=spacing))
        masks.append({"tight": ball(0.8 * radius, **place), "wide": ball(1.25 * radius, **place)})
    return raterseg.dataset_from_arrays(images, masks, splits=["train"] * (count - 2) + ["val", "test"])


def plan_for(data, **asked):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Very few|The train split")
        return make_plan(data, Settings(**asked), torch.device("cpu"), Processes())


@pytest.fixture(scope="module")
def model():
    return raterseg.train(study(), dimensions=3, steps=90, verbose=False)


@pytest.mark.parametrize(
    ("shape", "asked", "dimensions", "why"),
    [
        ((16, 16, 16), {}, 3, "about 16 slices"),
        (SMALL, {}, 2, "only about 8 slices"),
        ((3, 16, 16), {"dimensions": 3}, 3, "as asked"),
        (SMALL, {"dimensions": 2}, 2, "as asked"),
        ((16, 16, 16), {"steps": 200}, 2, "so short a budget"),
        (SMALL, {"encoder": "test_resnet"}, 2, "encoder"),
        ((16, 16, 16), {"size": 256}, 2, "size was given without"),
        (SMALL, {"method": "tab"}, 2, "tab has no 3D network"),
    ],
)
def test_the_plan_chooses_slices_or_3d_and_says_why(shape, asked, dimensions, why):
    plan = plan_for(study(shape, count=3), **asked)
    assert plan.network.dimensions == len(plan.preprocessor.input_shape) == dimensions
    assert why in "\n".join(describe_plan(plan))


def test_what_cannot_be_3d_says_so():
    pictures = raterseg.dataset_from_arrays([np.eye(8)], [np.eye(8)])
    with pytest.raises(RatersegError, match="holds 2D pictures"):
        plan_for(pictures, dimensions=3)
    with pytest.raises(RatersegError, match="encoder is for 2D networks"):
        plan_for(study(count=3), dimensions=3, encoder="test_resnet")
    with pytest.warns(RatersegWarning, match="tab has no 3D network"):
        assert plan_for(study(count=3), dimensions=3, method="tab").network.dimensions == 2


def test_thick_slices_are_neither_halved_nor_mixed_until_the_pixels_are_as_coarse():
    plan = plan_for(study((16, 48, 48), (5, 1, 1), count=3), dimensions=3)
    assert [level.stride for level in plan.network.levels] == [(1, 2, 2), (1, 2, 2), (2, 2, 2), (2, 2, 2)]
    assert [level.kernel[0] for level in plan.network.levels] == [1, 3, 3, 3]
    assert plan.augmentation.pivots == (0,)


def test_a_large_structure_is_shrunk_and_a_tiny_one_is_not():
    large, tiny = (plan_for(study((72,) * 3, (1, 1, 1), 3, radius)).preprocessor for radius in (27, 2))
    assert (large.patch_scale, large.working_spacing) == (0.5, (2, 2, 2))
    assert tiny.patch_scale == 1
    assert np.prod(tiny.input_shape) < 72**3 / 4


@pytest.mark.parametrize("names", [("left", "right"), ("left",)])
@pytest.mark.parametrize("spacing", [(2, 1, 1), (1, 1)])
def test_a_structure_with_a_side_is_never_flipped_to_the_other(names, spacing):
    shape = (8, 24, 32)
    labels = sum((n + 1) * ball(4, shape, (3.5, 11.5, 7 + 17 * n)) for n in range(len(names)))
    labels = labels if len(spacing) == 3 else labels[4]
    images = [raterseg.Image.from_array(labels + index, spacing=spacing) for index in range(4)]
    data = raterseg.dataset_from_arrays(
        images, [labels] * 4, structures={name: [n + 1] for n, name in enumerate(names)}
    )
    plan = plan_for(data, dimensions=len(spacing))
    assert plan.augmentation.mirrored == (True, True, False)[-len(spacing) :]
    assert "not left to right, where left keeps to one side" in "\n".join(describe_plan(plan))
    assert all(plan_for(data, augment="full").augmentation.mirrored)


@pytest.mark.parametrize("pivot", range(3))
def test_augmentation_moves_a_volume_with_its_masks_and_keeps_the_side(pivot):
    torch.manual_seed(0)
    blob = torch.from_numpy(ball(4, (24, 26, 32), (16, 17, 8), (1, 1, 1))).float().expand(4, 1, -1, -1, -1)
    batch = Batch(blob, blob, torch.arange(4), torch.arange(4), torch.ones(4, 1))
    moved = [Augmentation((True, True, False), (pivot,))(batch) for _ in range(6)]
    for each in moved:
        assert torch.stack([each.images[0].flatten(), each.masks[0].flatten()]).corrcoef()[0, 1] > 0.9999
    centres = np.array([np.argwhere(mask[0].numpy() > 0.5).mean(axis=0) for each in moved for mask in each.masks])
    assert (centres[:, 2] < 16).all()
    assert (centres[:, :2] < 11).any(axis=0).all()


def test_a_3d_model_learns_its_raters_and_comes_back_from_its_files(model, tmp_path):
    item = study()[-1]
    prediction = model.predict(item.image)
    for rater, mask in zip(item.raters, item.masks, strict=True):
        assert dice(prediction.variants[rater], mask) > 0.75
    assert prediction.areas("wide")[0] > 2 * prediction.areas("tight")[0]
    assert "wide: larger" in model.describe()
    assert "On 1 independent validation case, which is only a rough guide" in model.describe()
    model.save(tmp_path)
    np.testing.assert_array_equal(raterseg.load_model(tmp_path).predict(item.image).sample(3), prediction.sample(3))


@pytest.mark.parametrize(("shape", "spacing"), [((3, 11, 13), (2, 1, 1)), ((36, 40, 30), (0.7, 0.6, 0.8))])
def test_a_volume_of_another_size_and_spacing_is_predicted_on_its_own_grid(model, shape, spacing):
    item = study(shape, spacing, count=3)[0]
    prediction = model.predict(item.image)
    assert dice(prediction.variants["wide"], item.masks[1]) > 0.7
    index = prediction._outputs.most_disputed_slice
    shown = prediction._outputs.preview(shape[1:], index).masks().whole()
    np.testing.assert_array_equal(shown, item.image.grid.slices(prediction.consensus, 0)[:, index])


@pytest.mark.slow
def test_a_3d_model_is_personalised_exported_and_trained_further(model, tmp_path):
    data = study()
    personal = raterseg.personalize(model, data, name="Ada", rater="wide")
    assert dice(personal.predict(data[-1].image).variants["Ada"], data[-1].masks[1]) > 0.75
    assert raterseg.export(personal, tmp_path / "model.onnx") < 1e-3
    assert raterseg.train(data, from_model=model, steps=2, verbose=False).card.network == model.card.network


def test_a_model_that_learned_nothing_says_so_and_describes_no_rater():
    text = raterseg.train(study(radius=2, contrast=0), dimensions=3, steps=2, verbose=False).describe()
    assert text.startswith("This model is poor")
    assert "Compared with the consensus" not in text


def test_few_validation_groups_cannot_prefer_an_early_checkpoint(monkeypatch):
    assert _by_chance(1) == np.inf
    assert _by_chance(2) > 0.1 > 0.01 > _by_chance(25)
    scores, validate = iter([0.9, 0.4, 0.3]), checkpoints.validate
    monkeypatch.setattr(checkpoints, "validate", lambda *given: validate(*given)._replace(score=next(scores)))
    history = raterseg.train(study(), method="naive", dimensions=3, steps=24, verbose=False).history
    assert [entry.kept for entry in history] == [True] * 3


def test_a_volume_in_other_units_is_refused_by_name_and_the_others_are_predicted(model, tmp_path):
    for name, step in (("a", 1), ("b", 1000), ("c", 0.001), ("d", 1.2)):
        save_nifti(
            tmp_path / f"in/{name}.nii.gz", 9 * ball(5, SMALL).astype(np.float32), np.diag([step, step, 2 * step, 1])
        )
    with pytest.raises(raterseg.RatersegError, match=r"(?s)b\.nii\.gz.*another unit.*c\.nii\.gz"):
        raterseg.predict_folder(model, tmp_path / "in", tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out/consensus").iterdir()) == ["a.nii.gz", "d.nii.gz"]


def test_a_review_s_settled_mask_does_not_count_as_unnamed(monkeypatch):
    data, tasks, build = study(count=4), [], fitting.build_method
    first = data.cases[0]
    source = SettledSource(Path("settled.json"), first.shape, {0: PackedMask.of(Crop.of(data[0].masks[0, 0]))})
    settled = replace(first.annotations[0], rater=None, source=source)
    monkeypatch.setattr(
        fitting, "build_method", lambda name, task, *rest: tasks.append(task) or build(name, task, *rest)
    )
    data = data.with_cases([replace(first, annotations=(settled,)), *data.cases[1:]])
    with pytest.warns(RatersegWarning, match="Very few"):
        raterseg.train(data, dimensions=3, styles=2, steps=1, verbose=False)
    assert not tasks[0].has_unnamed


@pytest.mark.parametrize(("groups", "is_there", "expected"), [(12, True, 0.35), (5, True, 0.5), (12, False, 0.5)])
def test_the_cut_falls_only_where_enough_held_out_masks_gain(groups, is_there, expected):
    trials, lesion = CutTrials(), ball(4, SMALL)
    drawn = StructureMasks(0, (0, 1, 2), (), np.stack([lesion & is_there] * 2 + [lesion]), whole_box(SMALL), SMALL)
    for group in range(groups):
        trials.add(
            str(group), drawn, Crop.of(np.float32(0.38) * lesion + np.float32(0.32) * (ball(6, SMALL) & ~lesion))
        )
    assert trials.best() == expected


def test_a_cut_moves_only_the_consensus_and_its_probabilities_are_still_scored(model, tmp_path):
    low = replace(model, card=model.card.calibrated(cuts=(0.1,)))
    data = raterseg.load_dataset(raterseg.fuse(study(count=3), tmp_path / "data"))
    before, after = (each.predict(data[0].image) for each in (model, low))
    np.testing.assert_array_equal(after.consensus, before.probabilities() > 0.1)
    assert after.areas()[0] > 1.1 * before.areas()[0]
    assert after.areas("wide") == before.areas("wide")
    raterseg.predict_folder(low, tmp_path / "data", tmp_path / "out", probabilities=True)
    assert not raterseg.evaluate_predictions(tmp_path / "out", data).hard_masks


def test_a_resumed_run_keeps_the_intensities_that_it_began_with(model):
    begun = replace(model.card, preprocessing=replace(model.card.preprocessing, intensities=((2.0, 5.0),)))
    plan = make_plan(study(), Settings(dimensions=3), torch.device("cpu"), Processes(), begun=begun)
    assert plan.preprocessor.intensities == ((2, 5),)
