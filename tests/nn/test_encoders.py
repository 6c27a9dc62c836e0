"""Transformers as encoders, at other sizes than they were built for."""

import numpy as np
import pytest
import safetensors.torch
import timm
import torch

import raterseg
from raterseg.nn.unet import NetworkSpec, UNet
from tests.helpers import TINY, disc, noise


@pytest.mark.parametrize(
    ("name", "adapter", "strides"),
    [
        ("swin_tiny_patch4_window7_224", "windows", (4, 8, 16)),
        ("pvt_v2_b0", "none", (4, 8, 16)),
        ("test_vit", "tokens", (2, 4, 8, 16)),
        ("eva02_tiny_patch14_224", "tokens", (2, 4, 8, 16)),
    ],
)
@torch.no_grad()
def test_it_gives_a_pyramid_at_any_size(name, adapter, strides):
    spec = NetworkSpec.default(name, channels=1)
    assert (spec.adapter, spec.strides) == (adapter, strides)
    encoder = UNet(spec).encoder.eval()
    expected = [(1, width, 96 // step, 160 // step) for width, step in zip(encoder.widths, strides, strict=True)]
    assert [map_.shape for map_ in encoder(torch.randn(1, 1, 96, 160))] == expected


@torch.no_grad()
def test_at_its_own_size_a_vit_gives_the_tokens_of_its_weights(tmp_path):
    vit, images = timm.create_model("test_vit").eval(), torch.randn(1, 3, 160, 160)
    safetensors.torch.save_file(vit.state_dict(), tmp_path / "vit.safetensors")
    found = UNet(NetworkSpec.default("test_vit", 3), tmp_path / "vit.safetensors").eval().encoder(images)[-1]
    torch.testing.assert_close(found.flatten(2).mT, vit.forward_features(images)[:, 1:], atol=1e-2, rtol=1e-2)


@pytest.mark.parametrize("name", ["test_vit", pytest.param("swin_tiny_patch4_window7_224", marks=pytest.mark.slow)])
def test_a_stored_model_gives_the_same_outputs(name, tmp_path):
    data = raterseg.dataset_from_arrays([noise(seed) for seed in range(6)], [{"a": disc(9), "b": disc(11)}] * 6)
    model = raterseg.train(data, tmp_path, steps=1, batch_size=1, **TINY | {"encoder": name})
    before, after = (each.predict(noise()).probabilities("a") for each in (model, raterseg.load_model(tmp_path)))
    assert np.array_equal(before, after)


def test_an_encoder_of_one_fixed_size_is_refused():
    with pytest.raises(raterseg.RatersegError, match=r"'mixer_s32_224' gives no feature maps .* Swin, PVT or ViT"):
        NetworkSpec.default("mixer_s32_224", 3)
