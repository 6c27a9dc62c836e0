import zipfile

import numpy as np
import pytest

import raterseg
from tests.helpers import contents

pytestmark = pytest.mark.filterwarnings("ignore::raterseg.RatersegWarning")


@pytest.fixture(scope="module")
def shared(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp("shared") / "blobs.raterseg"
    raterseg.export(trained("prism")[0], path)
    return path


def test_the_file_or_a_folders_path_stands_for_the_model(shared, trained, synthetic, tmp_path):
    folder, data = trained("prism")[0], raterseg.load_dataset(synthetic)
    for name, path in (("file", shared), ("folder", str(folder))):
        raterseg.predict_folder(path, next((synthetic / "images").iterdir()), tmp_path / name)
    assert contents(tmp_path / "file") == contents(tmp_path / "folder")
    assert raterseg.evaluate(shared, data.subset("test")[:2]).images == 2
    assert raterseg.personalize(shared, data, name="Ada", rater="loose", masks=1).variants[-1] == "Ada"
    assert raterseg.train(data[:8], from_model=shared, steps=1, verbose=False).variants == trained("prism")[1].variants


def test_its_card_gives_the_models_own_figures(shared, trained, synthetic):
    card, model = zipfile.Path(shared, "README.md").read_text(), trained("prism")[1]
    assert f"{len(raterseg.load_dataset(synthetic).subset('train'))} 2D pictures" in card
    assert f"Dice of {model.card.calibration.quality[0].dice:.2f}" in card


def test_raters_can_lose_their_names(trained, synthetic, tmp_path, cli):
    model, path = trained("prism")[1].with_personal_style("Ada Lane", "loose"), tmp_path / "shared.raterseg"
    model.save(tmp_path / "model")
    assert cli("export", tmp_path / "model", "-o", path, "--rename", "tight=senior", "--anonymous").code == 0
    other, image = raterseg.load_model(path), next((synthetic / "images").iterdir())
    assert other.variants == ("rater-1", "rater-2", "rater-3", "senior", "rater-5")
    for old, new in zip(model.variants, other.variants, strict=True):
        assert np.array_equal(model.predict(image).probabilities(old), other.predict(image).probabilities(new))
    texts = "".join(zipfile.Path(path, name).read_text() for name in ("model.json", "README.md"))
    assert [name for name in ("careless", "loose", '"tight', "Ada") if name in texts] == []


@pytest.mark.parametrize(
    ("names", "message"),
    [({"tigth": "a"}, "tight"), ({"tight": "loose"}, "one name"), ({"tight": "consensus"}, "already")],
)
def test_a_name_that_cannot_be_is_refused(names, message, trained, tmp_path):
    with pytest.raises(raterseg.RatersegError, match=message):
        raterseg.export(trained("prism")[1], tmp_path / "model.raterseg", rename=names)
    assert not any(tmp_path.iterdir())


def test_a_damaged_file_is_refused(shared, tmp_path):
    content, path = shared.read_bytes(), tmp_path / "copy.raterseg"
    places = (0, 100, content.index(b'"method"'), len(content) // 2, len(content) - 22)
    flipped = [content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :] for place in places]
    for damaged in (b"", content[:-30], *flipped):
        path.write_bytes(damaged)
        with pytest.raises(raterseg.RatersegError, match=r"copy\.raterseg: damaged"):
            raterseg.load_model(path)
