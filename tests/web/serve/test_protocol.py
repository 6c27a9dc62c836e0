"""Through MONAI Label's own client, with the requests that its 3D Slicer plug-in makes."""

import hashlib
import shutil
import tempfile
import time
import warnings

import httpx
import numpy as np
import pytest
import SimpleITK

import raterseg
from raterseg.web.serve import images, routes
from tests.helpers import TINY, contents, disc, grey, noise, pixels, read_csv, save, write_csv
from tests.inference.clicks.stand_in import use_stand_in
from tests.volumes import SHAPE, assert_same_grid, ball, itk_array, save_nifti, save_posed_series
from tests.web.serve.serving import client_module, logged_in, refused, serving

OUTER, INNER = ball(7), ball(4)
LABELS = OUTER.astype(np.uint8) + INNER
SEGMENTS = {"label_info": [{"name": "organ", "idx": 1}, {"name": "core", "idx": 2}]}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Oblique volumes of an organ with a core. The last is for testing."""
    folder, rows = tmp_path_factory.mktemp("study"), [["image", "mask", "rater", "split"]]
    for number, split in enumerate(["train", "train", "train", "val", "test"]):
        save_nifti(folder / f"{number}.nii.gz", 600 * LABELS.astype(np.int16) + noise(number, SHAPE))
        for rater, labels in (("Dr A/B", LABELS), ("bob", ball(8).astype(np.uint8) + ball(5))):
            mask = save_nifti(folder / f"masks/{number}-{rater[0]}.nii.gz", labels)
            rows.append([f"{number}.nii.gz", f"masks/{mask.name}", rater, split])
    write_csv(folder / "manifest.csv", rows)
    (folder / "dataset.toml").write_text("[structures]\norgan = [1, 2]\ncore = [2]\n")
    return folder


@pytest.fixture(scope="module")
def model(study):
    with warnings.catch_warnings(action="ignore", category=raterseg.RatersegWarning):
        return raterseg.train(study, **TINY | {"steps": 25, "dimensions": 2, "batch_size": 4})


@pytest.fixture(scope="module")
def address(model):
    with serving(model) as address:
        yield address


@pytest.fixture
def client(address, tmp_path):
    return logged_in(address, tmp_path)


@pytest.fixture
def with_data(model, study, tmp_path):
    with serving(model, study, tmp_path / "labels") as address:
        yield address


def as_masks(file):
    return np.stack([itk_array(file) >= 1, itk_array(file) == 2])


@pytest.mark.parametrize("extension", [None, ".nrrd"])
def test_every_model_gives_the_masks_of_predict_on_the_images_grid(client, model, study, extension):
    info, image = client.info(), str(study / "4.nii.gz")
    assert list(info["models"]) == ["consensus", *model.variants, "clicks"]
    assert info["labels"] == ["organ", "core"]
    predicted = model.predict(image)
    assert predicted.consensus.any(axis=(1, 2, 3)).all()
    for name in ("consensus", "Dr A/B", "bob"):
        file, params = client.infer(name, "any", {"result_extension": extension}, file=image)
        assert file.endswith(extension or ".nii.gz")
        assert params["label_names"] == {"organ": 1, "core": 2}
        assert np.array_equal(as_masks(file), predicted.masks(name))
        assert_same_grid(file, image)


def test_a_picture_comes_back_as_a_picture_or_as_the_slice_that_was_sent(trained, synthetic, tmp_path):
    model, picture = trained("prism")[1], synthetic / "images/039.png"
    wanted = model.predict(picture).masks("loose")[0]
    SimpleITK.WriteImage(SimpleITK.JoinSeries([SimpleITK.ReadImage(picture)]), one_slice := tmp_path / "slice.nrrd")
    with serving(model) as address:
        client = logged_in(address, tmp_path)
        assert np.array_equal(pixels(client.infer("loose", "a", {}, file=str(picture))[0]), wanted)
        for sent in (picture, one_slice):
            file, _ = client.infer("loose", "a", {"result_extension": ".nrrd"}, file=str(sent))
            assert np.array_equal(itk_array(file), wanted[None])
            assert_same_grid(file, one_slice)


def test_nothing_is_answered_without_the_password(address, study, tmp_path):
    client = client_module.MONAILabelClient(address, str(tmp_path))
    assert client.auth_enabled()
    assert not client.auth_valid_token()
    with refused(401, "Wrong password"):
        client.auth_token("ann", "guess")
    client.update_auth({"token_type": "Bearer", "access_token": "user=ann:guess"})
    for call in (client.info, client.datastore, lambda: client.infer("consensus", "a", {}, file=study / "0.nii.gz")):
        with refused(401):
            call()
    assert httpx.post(f"{address}/auth/token", content=b"x" * 5000, trust_env=False).status_code == 413
    assert logged_in(address, tmp_path).auth_valid_token()


def test_a_session_keeps_its_image_in_memory_until_it_is_removed_or_expires(
    client, model, study, monkeypatch, tmp_path
):
    (uploads := tmp_path / "uploads").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(uploads))
    image = str(study / "0.nii.gz")
    client.infer("consensus", "a", {}, file=image)  # after which the client labels its upload wrongly
    key = client.create_session(image)["session_id"]
    assert client.get_session(key)
    assert np.array_equal(as_masks(client.infer("bob", "a", {}, session_id=key)[0]), model.predict(image).masks("bob"))
    assert not list(uploads.iterdir())
    client.remove_session(key)
    with refused(404):
        client.infer("bob", "a", {}, session_id=key)
    monkeypatch.setattr(images, "_MOST_SESSIONS", 1)
    first, second = (client.create_session(image)["session_id"] for _ in range(2))
    assert (bool(client.get_session(first)), bool(client.get_session(second))) == (False, True)


def test_a_dicom_series_is_a_session(client, address, model, tmp_path):
    save_posed_series(series := tmp_path / "series", 600 * LABELS.astype(np.int16), "oblique")
    files = [("files", (file.name, file.read_bytes())) for file in series.iterdir()]
    answer = httpx.put(f"{address}/session/", files=files, headers=client._headers, trust_env=False, timeout=60)
    file, _ = client.infer("consensus", "a", {}, session_id=answer.json()["session_id"])
    assert np.array_equal(as_masks(file), model.predict(series).consensus)


def test_bad_uploads_are_explained_and_leave_nothing(client, model, study, monkeypatch, tmp_path):
    (uploads := tmp_path / "uploads").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(uploads))
    (tmp_path / "cut.nii.gz").write_bytes((study / "0.nii.gz").read_bytes()[:500])
    (tmp_path / "voxels.raw").write_bytes(bytes(8))
    header = f"NRRD0004\ntype: uint8\ndimension: 3\nsizes: 2 2 2\nencoding: raw\nData File: {tmp_path}/voxels.raw\n\n"
    (tmp_path / "detached.nrrd").write_text(header)
    save(tmp_path / "flat.png", noise())
    for name, words in {
        "cut.nii.gz": "cut.nii.gz: damaged",
        "voxels.raw": "cannot be uploaded",
        "detached.nrrd": "does not hold its own voxels",
        "flat.png": "a volume is needed",
    }.items():
        with refused(400, words):
            client.infer("consensus", "a", {}, file=str(tmp_path / name))
    with refused(400, "keeps no images"):
        client.infer("consensus", str(study / "0.nii.gz"), {})
    with refused(404, "Did you mean 'bob'"):
        client.infer("bobb", "a", {})
    with refused(400, "params.foreground"):
        client.infer("clicks", "a", {"foreground": "here"})
    monkeypatch.setattr(routes, "LARGEST_UPLOAD", 2000)
    with serving(model) as small, refused(413):
        logged_in(small, tmp_path).infer("consensus", "a", {}, file=str(study / "0.nii.gz"))
    assert not list(uploads.iterdir())


def test_clicks_and_regions_are_taken_as_slicer_sends_them(client, model, study, monkeypatch, tmp_path):
    use_stand_in(monkeypatch)
    image = str(save_nifti(tmp_path / "plain.nii.gz", 600 * OUTER.astype(np.int16)))

    def clicked(image=image, label_in=None, **params):
        return itk_array(client.infer("clicks", "a", {"label": "organ", **params}, label_in, image)[0]) == 1

    on_slice = (np.arange(SHAPE[0]) == 2)[:, None, None]
    assert np.array_equal(clicked(foreground=[[14, 9, 2]], background=[], slice=2), OUTER & on_slice)
    boxed = np.zeros_like(OUTER)
    boxed[1:3, 3:12, 10:16] = True
    assert np.array_equal(clicked(roi=[15, 10, 3, 11, 2, 1], slice=77), OUTER & boxed)
    drawn = str(save_nifti(tmp_path / "drawn.nii.gz", OUTER))
    assert np.array_equal(clicked(label_in=drawn, background=[[14, 9, 2]]), OUTER & ~on_slice)
    image = str(study / "0.nii.gz")
    started = clicked(image, background=[[0, 0, 2]], slice=2, start="bob")
    assert np.array_equal(started, model.predict(image).masks("bob")[0] & on_slice)


def test_each_image_is_offered_once_the_most_disputed_first_and_the_held_out_last(with_data, model, study, tmp_path):
    client = logged_in(with_data, tmp_path)
    offered = [client.next_sample("disagreement", {})["id"] for _ in range(5)]
    scores = [round(model.predict(study / f"{name}.nii.gz").disagreement, 4) for name in offered[:3]]
    assert scores == sorted(scores, reverse=True)
    assert (set(offered[:3]), set(offered[3:])) == ({"0", "1", "2"}, {"3", "4"})
    assert logged_in(with_data, tmp_path, "Bob").next_sample("disagreement", {}) == {}


def test_slicer_downloads_the_offered_image_without_a_login_and_nothing_else(with_data, study, tmp_path):
    client = logged_in(with_data, tmp_path)
    sample = client.next_sample("disagreement", client.info()["strategies"]["disagreement"]["config"])
    name, ticket = sample["id"].split("~")

    def get(path, **query):
        return httpx.get(f"{with_data}/datastore/{path}", params=query, trust_env=False)

    content = get("image", image=sample["id"]).content
    assert content == (study / sample["name"]).read_bytes()
    assert sample["checksum"] == f"SHA256:{hashlib.sha256(content).hexdigest()}"
    for answer in (get("image", image=name), get("image", image=f"4~{ticket}"), get("", image=sample["id"])):
        assert answer.status_code == 401
    assert client.save_label(sample["id"], client.infer("bob", sample["id"], {})[0], params=SEGMENTS)["image"] == name


def test_labels_become_a_data_set_under_their_authors_names(with_data, study, tmp_path):
    before, folder = contents(study), tmp_path / "labels"
    ann, other = logged_in(with_data, tmp_path), logged_in(with_data, tmp_path, "ann", client_id="=../cat")
    first = str(save_nifti(tmp_path / "first.nii.gz", ball(3)))
    # The segments are in another order, and the volume's last axis runs the other way.
    turned = SimpleITK.Flip(
        SimpleITK.ReadImage(save_nifti(tmp_path / "a.nii.gz", (3 - LABELS) % 3)), [True, False, False]
    )
    SimpleITK.WriteImage(turned, second := str(tmp_path / "second.nrrd"))
    ann.save_label("0", first)
    earlier = contents(folder / "masks")
    ann.save_label("0", second, params={"label_info": [{"name": "core", "idx": 1}, {"name": "organ", "idx": 2}]})
    layered, _ = other.infer("bob", "0", {"result_extension": ".seg.nrrd"})
    other.save_label("0", layered)
    other.infer("bob", "1", {})
    other.save_label("1", first)
    data = raterseg.load_dataset(folder)
    masks = {(item.name, rater): np.zeros((2, *SHAPE), bool) for item in data for rater in item.raters}
    for item in data:
        for rater, drawn in zip(item.raters, item.masks, strict=True):
            masks[item.name, rater] |= drawn[[item.structures.index(name) for name in ("organ", "core")]]
    assert set(masks) == {("0", "ann"), ("0", "=../cat"), ("1", "=../cat")}
    assert np.array_equal(masks["0", "ann"], [OUTER, INNER])
    assert np.array_equal(masks["0", "=../cat"], as_masks(other.infer("bob", "0", {})[0]))
    assert [row["edited"] for row in read_csv(folder / "manifest.csv")[::2]] == ["", "no", "yes"]
    assert np.array_equal(itk_array(ann.download_label("0", "final")), LABELS)
    with refused(404):
        ann.download_label("1", "final")
    assert ann.info()["datastore"]["completed"] == 2
    assert ann.next_sample("disagreement", {})["id"] == "2"
    assert earlier.items() <= contents(folder / "masks").items()
    assert contents(study) == before


def test_a_label_that_could_be_misread_is_refused(with_data, tmp_path):
    client, good = logged_in(with_data, tmp_path), str(save_nifti(tmp_path / "good.nii.gz", LABELS))
    for label, params, words in (
        (save_nifti(tmp_path / "values.nii.gz", 7 * LABELS), {}, "has the value 7, 14"),
        (save_nifti(tmp_path / "moved.nii.gz", LABELS[:, 2:], np.eye(4)), {}, "but its image has"),
        (save(tmp_path / "flat.png", grey(disc())), {}, "has the shape"),
        (
            good,
            {"label_info": [{"name": "organ", "idx": 1}, {"name": "Segment_2", "idx": 2}]},
            "no structure Segment_2",
        ),
        (good, {"label_info": [{"name": "organ", "idx": 1}, {"name": "organ", "idx": 2}]}, "the same name"),
    ):
        with refused(400, words):
            client.save_label("0", str(label), params=params)
    with refused(400, "needs your name"):
        logged_in(with_data, tmp_path, "user-xyz", "user-xyz").save_label("0", good)
    with refused(404):
        client.save_label("../0", good)
    assert not (tmp_path / "labels/masks").exists()


def test_an_added_image_and_a_fitted_style_outlast_a_restart(model, study, tmp_path):
    folder, label = tmp_path / "labels", str(save_nifti(tmp_path / "label.nii.gz", ball(5).astype(np.uint8) + ball(2)))
    mine = str(save_nifti(tmp_path / "mine.nii.gz", 500 * LABELS.astype(np.int16) + noise(9, SHAPE)))
    with serving(model, study, folder) as address:
        client = logged_in(address, tmp_path)
        client.save_label("4", label)
        with refused(400, "no label of a training image"):
            client.train_start("my-style", {})
        for _ in range(2):
            client.upload_image(mine, "2: Head")
        with refused(400, "already called '0'"):
            client.upload_image(mine, "0")
        client.save_label("2: Head", label)
        assert client.train_start("my-style", {})["status"] == "RUNNING"
        while client.train_status(check_if_running=True):
            time.sleep(0.1)
        assert "draws like 1 label." in client.train_status()["details"][-1]
        styled, general = (as_masks(client.infer(name, "2: Head", {})[0]) for name in ("ann", "consensus"))
        client.train_start("my-style", {})
        assert client.train_stop()["status"] == "STOPPED"
    assert np.array_equal(general, model.predict(mine).consensus)
    assert (styled != as_masks(label)).sum() < (general != as_masks(label)).sum()
    assert np.array_equal(styled, raterseg.load_model(folder / "models/personal").predict(mine).masks("ann"))
    with serving(model, study, folder) as address:
        assert np.array_equal(as_masks(logged_in(address, tmp_path).infer("ann", "2: Head", {})[0]), styled)


def test_a_folder_that_is_someone_elses_is_left_alone(model, study, trained, synthetic, tmp_path):
    shutil.copytree(study, tmp_path / "copy")
    with pytest.raises(raterseg.RatersegError, match="already holds files"), serving(model, study, tmp_path / "copy"):
        pass
    with serving(model, study, tmp_path / "labels"):
        with pytest.raises(raterseg.RatersegError, match="another run"), serving(model, study, tmp_path / "labels"):
            pass
        with pytest.raises(raterseg.RatersegError, match="holds labels of organ, core"):
            routes.Service(trained("prism")[1], synthetic, tmp_path / "labels")
