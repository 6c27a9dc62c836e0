import warnings
from pathlib import Path

import numpy as np
import pytest
import torch

import raterseg
from raterseg.data.synthetic import write_synthetic_dataset
from raterseg.model.calibration.familiarity import Familiarity
from tests.helpers import noise, pixels, read_csv, save


def test_blank_noisy_and_wrongly_scaled_images_are_unfamiliar_and_new_ones_are_not(trained, synthetic, tmp_path):
    model, image = trained("prism")[1], pixels(next((synthetic / "images").iterdir()))
    strange = [0 * image, 0 * image + 128, noise(0, image.shape), image // 16, image.astype(np.float32)]
    with warnings.catch_warnings(action="ignore"):
        assert [each.unfamiliar for each in model.predict(strange)] == [True] * 5
    write_synthetic_dataset(tmp_path, 40, 64, seed=1)
    assert sum(each.unfamiliar for each in model.predict(sorted((tmp_path / "images").iterdir()))) <= 3


def test_the_summary_lists_them_first_with_one_warning(trained, synthetic, tmp_path):
    for path in sorted((synthetic / "images").iterdir())[:4]:
        image = pixels(save(tmp_path / "images" / path.name, pixels(path)))
    save(tmp_path / "images/zz-black.png", 0 * image)
    save(tmp_path / "images/zz-noise.png", noise(0, image.shape))
    with pytest.warns(raterseg.RatersegWarning, match="Unfamiliar: 2 of 6") as caught:
        raterseg.predict_folder(trained("prism")[1], tmp_path / "images", tmp_path / "masks")
    rows = read_csv(tmp_path / "masks/summary.csv")
    assert [row["unfamiliar"] for row in rows] == list("110000")
    assert {row["image"] for row in rows[:2]} == {"zz-black", "zz-noise"}
    assert sum("Unfamiliar" in str(each.message) for each in caught) == 1


@pytest.mark.parametrize("shape", [(1, 1, 64, 64), (3, 1, 40, 300), (1, 9, 12, 20)])
def test_about_one_in_twenty_five_ordinary_images_is_marked(shape):
    generator = torch.Generator().manual_seed(0)
    stacks = [torch.rand(shape, generator=generator).cumsum(-1) / shape[-1] for _ in range(200)]
    known = Familiarity.fit(stacks[:100], [str(number) for number in range(100)], 1.0, False)
    assert np.mean([known.excess(stack) > 0 for stack in stacks[100:]]) <= 0.1
    assert known.excess(torch.rand(shape, generator=generator)) > 0


def test_a_model_of_the_first_format_says_that_it_cannot_tell(cli, tmp_path):
    folder = next(Path(__file__).parents[1].glob("stored/format-1/**/model.json")).parent
    result = cli("predict", folder, save(tmp_path / "new.png", noise()), "-o", tmp_path / "masks")
    assert "cannot tell which images are unfamiliar" in " ".join(result.out.split())
    assert read_csv(tmp_path / "masks/summary.csv")[0]["unfamiliar"] == ""
    assert raterseg.load_model(folder).predict(noise()).unfamiliar is None
