import nibabel
import numpy as np
import pytest
from huggingface_hub import try_to_load_from_cache
from safetensors.numpy import save_file

import raterseg
from raterseg.inference.clicks import outline, sam
from raterseg.nn import sam_weights
from tests.helpers import disc, grey, save
from tests.inference.clicks.stand_in import use_stand_in

SHAPE = (96, 128)
LEFT, RIGHT = disc(14, (40, 30), SHAPE), disc(20, (50, 90), SHAPE)
PICTURE = grey(LEFT | RIGHT)


@pytest.fixture
def stand_in(monkeypatch):
    return use_stand_in(monkeypatch)


def test_a_box_or_a_click_gives_its_object_from_an_array_a_file_or_an_image(stand_in, tmp_path):
    for image in (PICTURE, save(tmp_path / "a.png", PICTURE), raterseg.Image.from_array(PICTURE * 9.5 - 1000)):
        assert np.array_equal(raterseg.segment(image, box=((20, 10), (60, 50))), LEFT)
        assert np.array_equal(raterseg.segment(image, inside=[(50, 90)]), RIGHT)
    assert raterseg.segment(np.full(SHAPE, 255, np.uint8), box=((-5, 120), (3, 200))).sum() == 3 * 8


def test_a_small_object_gets_a_window_which_further_clicks_share(stand_in):
    small = disc(6, (700, 310), (900, 800))
    for inside in ((), [(700, 310)], [(700, 310), (702, 312)]):
        assert np.array_equal(raterseg.segment(grey(small), ((694, 304), (707, 317)), inside), small)
    assert stand_in.encoded == [(56, 56)]


def test_encoding_ahead_spares_the_first_click(stand_in):
    outline.encode_ahead(PICTURE[..., None])
    raterseg.segment(PICTURE, ((25, 65), (75, 115)))
    assert stand_in.encoded == [SHAPE]


def test_every_window_holds_its_object():
    rng = np.random.default_rng(0)
    for _ in range(2000):
        shape = tuple(rng.integers(1, 3000, 2).tolist())
        first = rng.integers(0, shape)
        last = np.minimum(first + 1 + rng.integers(0, 2 ** rng.integers(1, 11), 2), shape)
        for span, start, stop, side in zip(outline._window(shape, (first, last)), first, last, shape, strict=True):
            assert 0 <= span.start <= start < stop <= span.stop <= side


def test_a_click_is_obeyed_where_the_network_overrules_it(stand_in):
    mask = raterseg.segment(PICTURE, ((25, 65), (75, 115)), inside=[(50, 112)], outside=[(33, 90)])
    assert mask[50, 112]
    assert not mask[32:35, 89:92].any()
    assert (mask != RIGHT).sum() < 0.1 * RIGHT.sum()


def test_clicks_change_a_contour_only_where_they_are(stand_in):
    start, speck = RIGHT.copy(), disc(4, (85, 10), SHAPE)
    start[:38] = start[63:] = False
    corrected = raterseg.segment(PICTURE, inside=[(34, 90)], start=start | speck)
    assert np.array_equal(corrected, speck | RIGHT & (np.arange(96) < 63)[:, None])
    assert np.array_equal(raterseg.segment(PICTURE, outside=[(85, 10)], start=start | speck), start)
    assert np.array_equal(raterseg.segment(PICTURE, inside=[(40, 30)], start=speck), speck | LEFT)


def test_a_box_replaces_the_object_under_it_and_no_other(stand_in):
    start = LEFT | disc(26, (50, 90), SHAPE)
    assert np.array_equal(raterseg.segment(PICTURE, ((30, 70), (71, 111)), start=start), LEFT | RIGHT)


def test_a_models_output_is_the_start(stand_in, trained, synthetic):
    folder, model = trained("prism")
    file = synthetic / "images/039.png"
    predicted = model.predict(file)
    assert np.array_equal(raterseg.segment(file, model=folder), predicted.consensus[0])
    loose = predicted.masks("loose")[0]
    assert np.array_equal(raterseg.segment(file, model=model, variant="loose"), loose)
    point = tuple(np.argwhere(loose)[0])
    corrected = raterseg.segment(file, outside=[point], model=model, variant="loose")
    assert not corrected[point]
    assert (corrected != loose).sum() < 0.2 * loose.sum()


def test_only_the_prompted_slices_of_a_volume_are_outlined(stand_in, tmp_path):
    volume = np.stack([PICTURE] * 5)
    nibabel.save(nibabel.Nifti1Image(volume.T, np.diag([1, 1, 3, 1])), file := tmp_path / "a.nii.gz")
    clicked = raterseg.segment(file, inside=[(3, 50, 90)])
    assert np.array_equal(clicked, RIGHT & (np.arange(5) == 3)[:, None, None])
    boxed = raterseg.segment(file, ((1, 20, 10), (3, 60, 50)))
    assert np.array_equal(boxed, LEFT & np.isin(np.arange(5), [1, 2])[:, None, None])
    across = raterseg.segment(file, ((0, 40, 10), (5, 41, 50)))
    assert np.array_equal(across[:, 40], np.stack([LEFT[40]] * 5))
    assert across.sum() == across[:, 40].sum()


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ({}, "Nothing says where"),
        ({"outside": [(1, 1)]}, "Nothing says where"),
        ({"inside": [(120, 50)]}, r"not in the image.*\(row, column\)"),
        ({"inside": [(1, 2, 3)]}, "not a list of points"),
        ({"inside": [(np.nan, 2)]}, "not a list of points"),
        ({"box": (1, 2, 30, 40)}, "not a list of points"),
        ({"box": ((30, 40), (1, 2))}, "holds nothing"),
        ({"box": ()}, "holds nothing"),
        ({"inside": [(1, 1)], "outside": [(1, 1)]}, "both inside and outside"),
        ({"inside": [(1, 1)] * 201}, "at most 200"),
        ({"inside": [(1, 1)], "start": LEFT[1:]}, "sizes differ"),
        ({"inside": [(1, 1)], "variant": "ann"}, "Give model too"),
    ],
)
def test_a_wrong_prompt_is_explained(asked, said):
    with pytest.raises(raterseg.RatersegError, match=said):
        raterseg.segment(PICTURE, **asked)


def test_missing_or_wrong_weights_are_explained(tmp_path, monkeypatch):
    monkeypatch.delenv(sam.VARIABLE, raising=False)
    monkeypatch.setattr(sam_weights, "REVISION", "0" * 40)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    sam._load.cache_clear()
    with pytest.raises(raterseg.RatersegError, match=r"could not be downloaded.*RATERSEG_SAM"):
        raterseg.segment(PICTURE, inside=[(50, 90)])
    monkeypatch.setenv(sam.VARIABLE, str(tmp_path))
    with pytest.raises(raterseg.RatersegError, match=r"model\.safetensors: does not hold the weights"):
        raterseg.segment(PICTURE, inside=[(50, 90)])
    save_file({"other": np.zeros(1)}, tmp_path / "model.safetensors")
    with pytest.raises(raterseg.RatersegError, match=r"model\.safetensors: does not hold the weights"):
        raterseg.segment(PICTURE, inside=[(50, 90)])


def test_sam_itself_outlines_the_prompted_one_of_two_objects():
    if not isinstance(try_to_load_from_cache(sam.NAME, "model.safetensors", revision=sam_weights.REVISION), str):
        pytest.skip(f"The weights of {sam.NAME} have not been downloaded. One call of raterseg.segment does that.")
    outline._slot.cache_clear()
    for asked in ({"box": ((28, 68), (72, 112))}, {"inside": [(50, 90)]}):
        assert (raterseg.segment(PICTURE, **asked) != RIGHT).sum() < 0.08 * RIGHT.sum()
