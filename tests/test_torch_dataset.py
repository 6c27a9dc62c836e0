"""The torch data set, with MONAI's transforms."""

import pickle

import nibabel
import numpy as np
import pytest
import torch
from monai import transforms
from torch.utils.data import DataLoader

import raterseg
from raterseg import RatersegError, TorchDataset, collate, torch_dataset
from tests.helpers import disc, grey, noise, save, write_csv

BOTH = ["image", "masks"]


@pytest.fixture
def ragged(tmp_path):
    """A grey picture with a repeat and an unnamed mask, and a coloured one on which one structure was not drawn."""
    save(tmp_path / "a.png", grey(disc(6, (14, 30))))
    save(tmp_path / "b.png", noise(0, (40, 60, 3)))
    rows = [
        ["a.png", "ann", "cup", "train", disc(6, (14, 30))],
        ["a.png", "ann", "cup", "train", disc(7)],
        ["a.png", "", "rim", "train", disc(8, (30, 17))],
        ["b.png", "bo", "rim", "test", disc(9, shape=(40, 60))],
    ]
    for number, row in enumerate(rows):
        row[-1] = save(tmp_path / f"{number}.png", grey(row[-1])).name
    return write_csv(tmp_path / "manifest.csv", [["image", "rater", "structure", "split", "mask"], *rows])


def test_a_batch_keeps_absent_repeated_and_unnamed_masks_apart(ragged):
    items = pickle.loads(pickle.dumps(TorchDataset(ragged, transforms.ResizeWithPadOrCropd(BOTH, 32))))
    [batch] = DataLoader(items, 2, collate_fn=collate)
    assert (items.raters, items.structures) == (("ann", "bo"), ("cup", "rim"))
    assert batch.images.shape == (2, 3, 32, 32)
    assert type(batch.images) is type(batch.masks) is torch.Tensor
    assert batch.image_index.tolist() == [0, 0, 0, 1]
    assert batch.rater_index.tolist() == [0, 0, -1, 1]
    assert batch.annotated.tolist() == [[1, 0], [1, 0], [0, 1], [0, 1]]
    areas = torch.tensor([disc(radius).sum() for radius in (6, 7, 8, 9)])
    assert torch.equal(batch.masks.sum(dim=(2, 3)), areas[:, None] * batch.annotated)


def test_raters_keep_their_numbers_in_a_split(ragged):
    assert TorchDataset(ragged, split="test")[0]["rater_index"].tolist() == [1]
    with pytest.raises(RatersegError, match="Choose from: test, train"):
        TorchDataset(ragged, split="val")


def test_random_transforms_move_image_and_masks_alike(ragged):
    steps = [
        transforms.RandAffined(BOTH, prob=1, rotate_range=0.5, translate_range=4),
        transforms.RandSpatialCropSamplesd(BOTH, 40, 3),
    ]
    batch = collate([TorchDataset(ragged, transforms.Compose(steps).set_random_state(0))[0]])
    assert batch.image_index.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    assert batch.masks[::3, 0].any()
    torch.testing.assert_close(batch.images[:, 0] / 255, batch.masks[::3, 0], atol=1e-4, rtol=0)


def test_a_volume_is_oriented_and_resampled_as_monai_reads_its_file(tmp_path):
    voxels = np.random.default_rng(0).integers(-500, 500, (14, 10, 6), np.int16)
    affine = np.array([[0, -1.0, 0, 7], [0.5, 0, 0, -3], [0, 0, 3, 20], [0, 0, 0, 1]])
    for name, values in (("image", voxels), ("masks", (voxels > 300).astype(np.uint8))):
        nibabel.save(nibabel.Nifti1Image(values, affine), tmp_path / f"{name}.nii")
    write_csv(tmp_path / "manifest.csv", [["image", "mask"], ["image.nii", "masks.nii"]])
    place = transforms.Compose(
        [transforms.Orientationd(BOTH, "RAS", labels=None), transforms.Spacingd(BOTH, (1, 1, 1))]
    )
    files = {key: tmp_path / f"{key}.nii" for key in BOTH}
    expected = place(transforms.LoadImaged(BOTH, reader="NibabelReader", ensure_channel_first=True)(files))
    batch = collate([TorchDataset(tmp_path, place)[0]])
    assert batch.images.shape[-1] == 16
    torch.testing.assert_close(batch.images[0], expected["image"].as_tensor())
    torch.testing.assert_close(batch.masks[0], expected["masks"].as_tensor())


def test_pictures_carry_their_spacing():
    data = raterseg.dataset_from_arrays([noise()], [disc()], spacing=(1, 0.5))
    assert TorchDataset(data, transforms.Spacingd(BOTH, (1, 1)))[0]["image"].shape == (1, 48, 24)


def test_it_needs_no_monai(ragged, monkeypatch):
    monkeypatch.setattr(torch_dataset, "find_spec", lambda name: None)
    assert type(TorchDataset(ragged)[0]["image"]) is torch.Tensor


@pytest.mark.parametrize(
    ("transform", "message"),
    [(None, "b: .* to one size"), (transforms.Resized("image", (32, 32)), "a: .* keys 'image' and 'masks'")],
)
def test_items_that_do_not_fit_are_explained(ragged, transform, message):
    with pytest.raises(RatersegError, match=message):
        collate(list(TorchDataset(ragged, transform)))
