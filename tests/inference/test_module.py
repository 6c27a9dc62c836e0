from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from monai.inferers import sliding_window_inference

import raterseg
from raterseg import RatersegError
from raterseg.model.intensities import TissueWindow
from tests.helpers import pixels, read_csv
from tests.stored.recorded import restore_into_cwd
from tests.volumes import oblique, save_nifti


@pytest.fixture(scope="module")
def volumes(tmp_path_factory):
    """Stored models and a volume for each: a 3D network that scales by each volume's range, and one of slices."""
    found = {}
    for dimensions, release in ((3, "472bf09"), (2, "a166baa")):
        with chdir(folder := tmp_path_factory.mktemp(release)):
            restore_into_cwd(Path(__file__).parents[1] / "stored" / release, ["models/volumes"])
        model = raterseg.load_model(folder / "models/volumes")
        files = {name: folder / f"volumes/13_{name}.nii.gz" for name in model.channels}
        found[dimensions] = model, model.read(files or folder / "volumes/5.nii.gz")
    return found


def picture(synthetic):
    return torch.tensor(pixels(synthetic / "images/039.png")[:50]).permute(2, 0, 1)


def with_preprocessing(model, **changes):
    return replace(model, card=replace(model.card, preprocessing=replace(model.card.preprocessing, **changes)))


@pytest.mark.parametrize("variant", [None, "loose"])
def test_the_module_gives_the_probabilities_of_predict(trained, synthetic, variant):
    model, image = trained("prism")[1], picture(synthetic)
    expected = model.predict(image.permute(1, 2, 0).numpy()).probabilities(variant)
    for given in (image, image / 255):
        assert model.module(variant)(given[None])[0].sigmoid().detach().numpy() == pytest.approx(expected, abs=1e-4)
    with pytest.raises(RatersegError, match=r"\[3, 50, 64\]. Give \[B, C, H, W\]"):
        model.module()(image)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_volume_in_any_pose_and_spacing_gives_the_probabilities_of_predict(volumes, dimensions):
    model, image = volumes[dimensions]
    image = raterseg.Image.from_array(image.values, affine=image.affine @ np.diag([1.5, 0.8, 1.2, 1]))
    turned = MetaTensor(image.values.transpose(0, 2, 3, 1).copy(), affine=image.affine[:, [1, 2, 0, 3]])
    expected = model.predict(image).probabilities().transpose(0, 2, 3, 1)
    assert np.ptp(expected) > 0.01
    assert model.predict(turned[None])[0].probabilities() == pytest.approx(expected, abs=1e-4)
    found = model.module(affine=turned.affine)(turned[None])[0].sigmoid().detach().numpy()
    assert found == pytest.approx(expected, abs=3e-3)  # predict keeps a volume in half precision
    with pytest.raises(RatersegError, match="how large its voxels are"):
        model.predict(turned.as_tensor())


@pytest.mark.parametrize("intensities", ["bit-depth", "percentiles", TissueWindow((-0.5, 1.5))])
def test_monais_sliding_window_agrees_with_predict(trained, synthetic, intensities):
    model = with_preprocessing(trained("prism")[1], patch_scale=1.0, intensities=(intensities,) * 3)
    parts = [pixels(synthetic / f"images/03{number}.png") // (number + 1) for number in range(2)]
    image = torch.tensor(np.hstack(parts)[:, :112]).permute(2, 0, 1)[None] / 255
    with torch.no_grad():
        logits = sliding_window_inference(image, (64, 64), 2, model.module(), mode="gaussian", whole=image)
    differences = abs(logits[0].sigmoid().numpy() - model.predict(image[0]).probabilities())
    assert differences[..., :48].max() < 1e-3  # where only one window reaches
    assert differences.mean() < 0.01


def test_the_module_trains_and_leaves_the_model_alone(trained, synthetic):
    model, images = trained("prism")[1], picture(synthetic).expand(2, -1, -1, -1)
    before, module, losses = model.fingerprint, model.module().train(), []
    optimiser = torch.optim.Adam(module.parameters(), 3e-3)
    for _ in range(8):
        loss = torch.nn.functional.softplus(module(images)).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 2
    assert model.fingerprint == before


def test_predict_takes_tensors_with_their_channels_first(trained, synthetic):
    model, image = trained("prism")[1], picture(synthetic)
    expected = model.predict(image.permute(1, 2, 0).numpy()).probabilities()
    for found in (model.predict(image), *model.predict((image / 255).requires_grad_().expand(2, -1, -1, -1))):
        assert found.probabilities() == pytest.approx(expected, abs=1e-4)
    assert found._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(("unit", "told"), [(1000, "1000×1000×3000 mm"), (0.001, "0.001×0.001×0.003 mm")])
def test_a_volume_in_another_unit_is_refused_and_the_rest_are_predicted(volumes, tmp_path, unit, told):
    for name, scale in (("a", 1), ("m", unit), ("z", 1)):
        save_nifti(tmp_path / f"in/{name}.nii.gz", np.ones((8, 20, 20), np.int16), oblique(np.r_[1, 1, 3] * scale))
    with pytest.raises(RatersegError, match=rf"m\.nii\.gz: has voxels of {told}, and the model's are 0.8×1.2×3"):
        raterseg.predict_folder(volumes[2][0], tmp_path / "in", tmp_path / "out")
    assert sorted(row["image"] for row in read_csv(tmp_path / "out/summary.csv")) == ["a", "z"]


def test_the_summary_measures_the_masks_that_were_asked_for(trained, synthetic, tmp_path):
    for only, columns in (
        (["loose"], {"area_px": "loose"}),
        (["loose", "tight"], {"area_px_loose": "loose", "area_px_tight": "tight"}),
        (["loose", "consensus"], {"area_px": "consensus", "area_px_loose": "loose"}),
    ):
        raterseg.predict_folder(
            trained("prism")[1], synthetic / "images/039.png", out := tmp_path / str(only), only=only
        )
        [row] = read_csv(out / "summary.csv")
        assert {
            key: float(row[key]) for key in row if key.startswith("area_px") and not key.endswith(("low", "high"))
        } == {column: np.count_nonzero(pixels(out / name / "039.png")) for column, name in columns.items()}
