"""Audit, fuse, train, predict and evaluate on volumes."""

import nibabel
import numpy as np
import pytest
import SimpleITK

import raterseg
from raterseg import RatersegError
from raterseg.io.segmentations.predictions import read_named_masks
from tests.helpers import TINY, noise, read_csv
from tests.volumes import assert_same_grid, ball, itk_array, save_nifti, save_series, write_volumes


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_volumes(tmp_path_factory.mktemp("volumes"), 8)


@pytest.fixture(scope="module")
def model(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    raterseg.train(study, folder, steps=120, **TINY)
    return raterseg.load_model(folder)


def test_the_audit_is_in_millimetres(study, tmp_path):
    result = raterseg.audit_dataset(study)
    wide = result.structures["foreground"].raters["wide"]
    assert result.data.distance_unit == "mm"
    assert wide.boundary_offset.value == pytest.approx(3, abs=0.6)
    assert wide.area_ratio.value == pytest.approx((13.5 / 10.5) ** 3, rel=0.1)
    assert "further out" in raterseg.write_report(result, tmp_path).read_text()


def test_staple_in_3d_equals_simpleitk_on_the_images_grid(tmp_path):
    save_nifti(tmp_path / "a/image.nii.gz", noise(0, (6, 20, 24)))
    paths = [save_nifti(tmp_path / f"a/seg{n}.nii.gz", np.roll(ball(5 + n / 2), n, axis=2)) for n in range(4)]
    raterseg.fuse(raterseg.scan(tmp_path).data, tmp_path / "out", method="staple")
    expected = SimpleITK.GetArrayFromImage(SimpleITK.STAPLE([SimpleITK.ReadImage(path) for path in paths])) > 0.5
    assert np.array_equal(itk_array(tmp_path / "out/image.nii.gz"), expected)
    assert_same_grid(tmp_path / "out/image.nii.gz", paths[0])
    assert raterseg.load_dataset(tmp_path / "out").is_volumetric


def test_it_learns_each_rater(model, study, tmp_path):
    result = raterseg.evaluate(model, study, samples=2)
    scores = result.structures["foreground"]
    assert (result.distance_unit, result.images) == ("mm", 1)
    assert scores.per_rater_dice.value > 0.8
    assert scores.raters[0].predicted_area * 1.3 < scores.raters[1].predicted_area
    assert "HD95, mm" in raterseg.write_report(result, tmp_path).read_text()


def test_outputs_have_the_inputs_geometry_and_can_be_scored(model, study, tmp_path):
    raterseg.predict_folder(model, study / "images", tmp_path, samples=1)
    for output in ("consensus", "wide", "uncertainty", "samples/1"):
        assert_same_grid(tmp_path / output / "7.nii.gz", study / "images/7.nii.gz")
    assert np.array_equal(*(nibabel.load(place / "7.nii.gz").affine for place in (tmp_path / "wide", study / "images")))
    row = next(row for row in read_csv(tmp_path / "summary.csv") if row["image"] == "7")
    assert int(row["area_wide"]) == np.count_nonzero(itk_array(tmp_path / "wide/7.nii.gz"))
    direct, stored = raterseg.evaluate(model, study), raterseg.evaluate_predictions(tmp_path, study)
    assert direct.structures["foreground"].hd95.value == stored.structures["foreground"].hd95.value


def test_the_stored_orientation_does_not_change_the_prediction(model, study, tmp_path):
    def reoriented(image):
        return SimpleITK.PermuteAxes(SimpleITK.Flip(image, [True, False, True]), [2, 0, 1])

    SimpleITK.WriteImage(reoriented(SimpleITK.ReadImage(study / "images/7.nii.gz")), tmp_path / "turned.nrrd")
    plain = model.predict(study / "images/7.nii.gz").probabilities()[0]
    expected = SimpleITK.GetArrayFromImage(reoriented(SimpleITK.GetImageFromArray(plain)))
    assert model.predict(tmp_path / "turned.nrrd").probabilities()[0] == pytest.approx(expected, abs=1e-3)


def test_a_dicom_series_is_predicted_as_one_volume(model, study, tmp_path):
    save_series(tmp_path / "1.2.840", itk_array(study / "images/0.nii.gz"))
    assert raterseg.predict_folder(model, tmp_path / "1.2.840", tmp_path / "out") == 1
    assert itk_array(tmp_path / "out/consensus/1.2.840.nii.gz").any()


@pytest.mark.parametrize("format", ["rtstruct", "dicom-seg", "seg.nrrd"])
def test_predictions_in_each_format_hold_the_same_voxels_and_are_automatic(model, study, tmp_path, cli, format):
    series = tmp_path / "series"
    save_series(series, itk_array(study / "images/0.nii.gz"), PixelSpacing=[1, 1])
    model.save(tmp_path / "model")
    result = cli("predict", tmp_path / "model", series, "-o", tmp_path / "out", "--format", format, "--samples", 1)
    assert (result.code, result.err.count("Warning")) == (0, 0)
    prediction, suffix = model.predict(series), ".seg.nrrd" if format == "seg.nrrd" else ".dcm"
    for output in ("consensus", "wide"):
        path = tmp_path / "out" / output / f"series{suffix}"
        assert prediction.masks(output).any()
        assert np.array_equal(
            read_named_masks(path, model.read(series).grid, model.structures), prediction.masks(output)
        )
        assert b"AUTOMATIC" in path.read_bytes()
        assert b"SEMIAUTOMATIC" not in path.read_bytes()
    assert (tmp_path / f"out/samples/1/series{suffix}").is_file()


def test_dicom_results_of_other_images_are_refused_before_any_work(model, study, tmp_path):
    with pytest.raises(RatersegError, match=r"(?s)0\.nii\.gz: is not DICOM.*format='seg\.nrrd'"):
        raterseg.predict_folder(model, study / "images", tmp_path / "out", format="rtstruct")
    assert not (tmp_path / "out").exists()


def test_styles_are_found_and_classified_in_volumes(study):
    model = raterseg.train(study, method="styleseg", styles=2, steps=3, **TINY)
    assert sum(model.classify_style(study / "images/0.nii.gz", study / "wide/0.nii.gz").values()) == pytest.approx(1)
    assert raterseg.evaluate(model, study).structures["foreground"].styles.best.value >= 0


def test_pictures_and_volumes_do_not_mix(model, study, trained, synthetic):
    with pytest.raises(RatersegError, match="holds 2D pictures, and the model is for volumes"):
        raterseg.evaluate(model, synthetic)
    with pytest.raises(RatersegError, match="a volume is needed"):
        model.predict(noise())
    with pytest.raises(RatersegError, match="this model is for 2D pictures"):
        trained("tab")[1].predict(study / "images/0.nii.gz")
