"""Training on the features of SAM 2.1's frozen encoder. Its weights are random here, unless they are in the cache."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from huggingface_hub import try_to_load_from_cache
from lightning import Callback
from safetensors.torch import load_file, save_file

import raterseg
from raterseg.core.processes import find_processes
from raterseg.methods.registry import METHODS
from raterseg.model.settings import Settings
from raterseg.nn import sam_weights
from raterseg.nn.frozen_encoder import FROZEN_ENCODER, FrozenEncoder, remembering
from raterseg.training.cache.batches import ahead
from raterseg.training.cache.views import views_after
from raterseg.training.plan.plan import make_plan
from raterseg.training.plan.text import describe_plan
from tests.helpers import TINY, disc, weights, write_study

FROZEN = TINY | {"encoder": FROZEN_ENCODER, "batch_size": 2}
RESNET = "resnet18.a1_in1k"


def _discs(count, shift=12, **columns):
    centres = np.random.default_rng(0).integers(24 - shift, 25 + shift, (count, 2)).tolist()
    masks = [{"ann": disc(8 + n % 3, centre), "bob": disc(10 + n % 3, centre)} for n, centre in enumerate(centres)]
    images = [np.random.default_rng(index).integers(0, 99, (48, 48), np.uint8) for index in range(count)]
    return raterseg.dataset_from_arrays(images, masks, **columns)


def _plan(data, **asked):
    return make_plan(data, Settings(**asked), torch.device("cpu"), find_processes(1, 1))


@pytest.mark.parametrize(
    ("images", "asked", "encoder"),
    [
        (5, {}, FROZEN_ENCODER),
        (5, {"method": "tab"}, FROZEN_ENCODER),
        (5, {"method": "multi-net"}, FROZEN_ENCODER),
        (160, {}, RESNET),
        (5, {"patches": True}, RESNET),
        (5, {"pretrained": False}, RESNET),
        (5, {"encoder_weights": "resnet.safetensors"}, RESNET),
        (5, {"method": "tab", "recipe": "paper"}, "resnet34.tv_in1k"),
    ],
)
def test_few_whole_pictures_get_the_frozen_encoder_and_the_plan_says_why(images, asked, encoder):
    plan = _plan(_discs(images), **asked)
    assert plan.network.encoder == encoder
    assert any(encoder in line and plan.why_encoder in line for line in describe_plan(plan))


def test_few_pictures_of_one_pose_get_the_trained_encoder():
    plan = _plan(_discs(5, shift=1))
    assert (plan.network.encoder, "same place" in plan.why_encoder) == (RESNET, True)


@pytest.mark.parametrize(("images", "learned_from"), [(5, 5), (6, 5), (9, 7), (10, 7)])
def test_of_few_cases_less_is_held_out(images, learned_from):
    assert len(_plan(_discs(images)).data.subset("train")) == learned_from


def test_the_users_own_test_images_stay_held_out(tmp_path):
    study = write_study(tmp_path, [{"ann": disc()}] * 5, split=["train"] * 4 + ["test"])
    assert [case.split for case in _plan(raterseg.load_dataset(study)).data.cases] == ["train"] * 4 + ["test"]


def test_the_features_are_those_of_the_reference_implementation():
    path = try_to_load_from_cache(sam_weights.NAME, sam_weights.FILE, revision=sam_weights.REVISION)
    if not isinstance(path, str):
        pytest.skip("SAM 2.1's weights are not in the cache.")
    from transformers import Sam2HieraDetConfig, Sam2HieraDetModel

    # At 224 pixels, one of its windows covers all of the coarsest map.
    reference, stored = Sam2HieraDetModel(Sam2HieraDetConfig()).eval(), load_file(path)
    reference.load_state_dict({name: stored[f"vision_encoder.backbone.{name}"] for name in reference.state_dict()})
    images = torch.nn.functional.interpolate(torch.randn(1, 3, 9, 9), (224, 224), mode="bicubic")
    with torch.no_grad():
        pairs = zip(
            FrozenEncoder(3, (4, 8, 16), True).eval()(images),
            reference(images).intermediate_hidden_states,
            strict=False,
        )
        for ours, theirs in pairs:
            assert (ours.movedim(1, -1) - theirs).norm() < 0.01 * theirs.norm()


def test_remembered_features_are_the_computed_ones_for_any_channels():
    encoder, images = FrozenEncoder(4, (2, 4, 8, 16), False).eval(), torch.randn(3, 4, 32, 64)
    computed = encoder(images)
    with remembering(encoder, 2):
        encoder(images[1:])
        remembered = encoder(images)
        assert len(encoder.memory.features) == 2
    assert [tuple(maps.shape[1:]) for maps in computed] == [(192, 16, 32), (384, 8, 16), (768, 4, 8), (768, 2, 4)]
    assert all(torch.allclose(a, b, atol=2e-3, rtol=2e-3) for a, b in zip(computed, remembered, strict=True))
    images[:, 3] += torch.randn(3, 32, 64)
    assert not torch.allclose(encoder(images)[0], computed[0], atol=0.01)


def test_a_run_encodes_each_view_once_and_resumes_exactly(tmp_path, monkeypatch):
    encode, encoded = FrozenEncoder._encode, []
    monkeypatch.setattr(
        FrozenEncoder, "_encode", lambda self, images: encoded.append(len(images)) or encode(self, images)
    )
    data, asked = _discs(3), FROZEN | {"steps": 24}
    unbroken = raterseg.train(data, **asked)
    assert sum(encoded) <= views_after(2 * 25) + 2 * len(data) < 2 * 24

    class Interrupt(Callback):
        def on_train_batch_start(self, trainer, *_):
            if trainer.global_step == 21:
                raise MemoryError

    with pytest.raises(raterseg.RatersegError):
        raterseg.train(data, tmp_path, callbacks=[Interrupt()], **asked)
    assert torch.equal(weights(raterseg.train(data, tmp_path, resume=True, verbose=False)), weights(unbroken))


def test_a_saved_model_needs_no_download_and_can_be_fine_tuned_and_personalised(tmp_path, monkeypatch):
    monkeypatch.setenv(sam_weights.VARIABLE, str(tmp_path / "nowhere"))
    data = _discs(3)
    model, image = raterseg.train(data, tmp_path / "model", steps=2, **FROZEN), data.read_image(data.cases[0])
    loaded = raterseg.load_model(tmp_path / "model")
    assert np.array_equal(loaded.predict(image).probabilities(), model.predict(image).probabilities())
    assert (tmp_path / "model/model.safetensors").stat().st_size < 35e6
    tuned = raterseg.train(data, from_model=loaded, steps=1, batch_size=2, verbose=False)
    before, after = (each.network.unet.encoder.hiera.state_dict() for each in (loaded, tuned))
    assert all(torch.equal(before[name], after[name]) for name in before)
    assert raterseg.personalize(loaded, data, name="me", rater="bob").variants[-1] == "me"


@pytest.mark.parametrize("method", [pytest.param(x, marks=[pytest.mark.slow] * (x != "d-lema")) for x in METHODS])
def test_every_method_takes_it(method):
    data = _discs(4)
    model = raterseg.train(data, method=method, steps=2, **FROZEN)
    assert np.isfinite(model.predict(data.read_image(data.cases[0])).probabilities()).all()


@pytest.mark.slow
def test_it_goes_into_onnx(tmp_path):
    assert raterseg.export(raterseg.train(_discs(4), steps=2, **FROZEN), tmp_path / "model.onnx") < 1e-3


def test_weights_of_another_network_are_refused_by_name(tmp_path):
    save_file({"weight": torch.zeros(1)}, tmp_path / "other.safetensors")
    with pytest.raises(raterseg.RatersegError, match=r"other\.safetensors: does not hold the weights of facebook/sam"):
        raterseg.train(_discs(3), encoder=FROZEN_ENCODER, encoder_weights=tmp_path / "other.safetensors", verbose=False)


def test_batches_that_are_gathered_ahead_keep_their_order():
    batch = raterseg.collate([raterseg.TorchDataset(_discs(1))[0]])
    fetched = ahead((replace(batch, member=number) for number in range(99)), torch.device("cpu"))
    assert [next(fetched).member for _ in range(9)] == list(range(9))
