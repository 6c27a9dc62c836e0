"""Small imitations of the published data sets' layouts."""

import nibabel
import numpy as np
import pytest
from scipy import ndimage

import raterseg
from raterseg import RatersegError
from raterseg.io.pictures.strokes import fill_nested_contours
from tests.helpers import disc, grey, noise, pixels, save, write_csv

LARGE = (400, 500)


def test_prepared_riga(tmp_path):
    labels = (150 * disc(16) + 105 * disc(7)).astype(np.uint8)
    for number, source in enumerate(("BinRushed", "MESSIDOR", "Magrabia")):
        save(tmp_path / f"DiscRegion/{source}/图/image1prime.tif", noise(number, (48, 48, 3)))
        lines = [",imgName,maskName,center,rater"]
        for rater in range(7):
            save(tmp_path / f"DiscRegion/{source}/图/image1-{rater}.tif", labels)
            lines.append(f"{rater},{source}\\图\\image1prime.tif,{source}\\图\\image1-{rater}.tif,0,{rater}")
        (tmp_path / f"Glaucoma_multirater_{source}.csv").write_bytes("\r\n".join(lines).encode("gbk"))
    result = raterseg.scan(tmp_path, tmp_path / "manifest.csv")
    data = raterseg.load_dataset(tmp_path)
    assert data.raters == [f"rater{number}" for number in range(1, 7)]
    assert [case.name for case in data.subset("test").cases] == ["Magrabia/图/image1prime"]
    assert (data.read_masks(data.cases[0]) == [disc(16), disc(7)]).all()
    assert list(result.unplaced.values()) == ["a fused mask, not a rater's"] * 3
    raterseg.fuse(data, tmp_path / "out")
    assert np.array_equal(pixels(tmp_path / "out/Magrabia/图/image1prime.png"), labels)


def drawn_on(photograph, circles, gap=0):
    rows, columns = np.indices(LARGE)
    ink = np.any([abs(np.hypot(rows - y, columns - x) - radius) < 2 for y, x, radius in circles], axis=0)
    ink[200 - gap : 200 + gap, 300:] = False
    return np.where(ink[..., None], np.uint8(30), photograph)


@pytest.fixture(scope="module")
def photograph():
    return ndimage.gaussian_filter(noise(0, (*LARGE, 3)) // 2 + 100, (4, 4, 0))


@pytest.mark.parametrize(
    ("cup", "gap"), [((200, 290, 20), 0), ((200, 290, 20), 5), ((240, 300, 30), 0), ((200, 300, 58), 3)]
)
def test_contours_are_filled_to_the_middle_despite_gaps_and_touching(photograph, cup, gap):
    _, outer, inner = fill_nested_contours(photograph, drawn_on(photograph, [(200, 300, 70), cup], gap))
    assert outer.sum() == pytest.approx(np.pi * 70**2, rel=0.02)
    assert inner.sum() == pytest.approx(np.pi * cup[2] ** 2, rel=0.05)


def test_original_riga(tmp_path, photograph):
    for folder in ("BinRushed1", "Magrabia/MagrabiaMale"):
        plain = photograph + np.uint8(len(folder))
        save(tmp_path / folder / "Image1prime.TIF", plain)
        save(tmp_path / folder / "image1-1.jpg", drawn_on(plain, [(200, 300, 60), (200, 300, 20)]), quality=92)
        save(tmp_path / folder / "image1-2.tif", drawn_on(plain, [(200, 300, 60)]))
    result = raterseg.scan(tmp_path, tmp_path / "out/manifest.csv")
    data = raterseg.load_dataset(tmp_path / "out")
    assert [(case.split, round(case.shape[0] / 120, 1)) for case in data.cases] == [("train", 1.8), ("test", 1.8)]
    assert data.read_masks(data.cases[0]).sum(axis=(2, 3))[0] == pytest.approx([np.pi * 3600, np.pi * 400], rel=0.03)
    assert "no two closed contours" in result.unplaced["BinRushed1/image1-2.tif"]


@pytest.mark.parametrize("with_table", [True, False])
def test_ima(tmp_path, with_table):
    rows = [["ISIC_id", "img_filename", "seg_filename", "annotator", "tool", "skill_level", "mskObjectID", "mask_md5"]]
    save(tmp_path / "images/ISIC_0000001.jpg", noise())
    for number, annotator in enumerate(("A00", "A00", "A04", "ST", "MV")):
        name = f"ISIC_0000001_{annotator}_T{number}_S1_5a{number}.png"
        save(tmp_path / "segs" / name, grey(disc(5 + number)))
        rows.append(["ISIC_0000001", "ISIC_0000001.JPG", name, annotator, f"T{number}", "S1", f"5a{number}", "0"])
    if with_table:
        write_csv(tmp_path / "seg_metadata.csv", rows)
    result = raterseg.scan(tmp_path)
    found = [(mask.rater, mask.attributes["tool"]) for mask in result.data.annotations]
    assert found == [("A00", "T0"), ("A00", "T1"), ("A04", "T2")]
    assert len(result.unplaced) == 2


def test_isic_challenge(tmp_path):
    for number, (split, word) in enumerate((("Training", "segmentation"), ("Test_v2", "Segmentation"))):
        save(tmp_path / f"ISIC-2017_{split}_Data/ISIC_000000{number}.jpg", noise(number))
        save(tmp_path / f"ISIC-2017_{split}_Data/ISIC_000000{number}_superpixels.png", noise(number) // 16)
        save(tmp_path / f"Task2/ISIC_000000{number}_attribute_milia_like_cyst.png", grey(disc(2)))
        save(tmp_path / f"ISIC-2017_{split}_Part1_GroundTruth/ISIC_000000{number}_{word}.png", grey(disc()))
    data = raterseg.scan(tmp_path).data
    assert ({case.name[-1]: case.split for case in data.cases}, len(data.annotations)) == (
        {"0": "train", "1": "test"},
        2,
    )


def test_ph2(tmp_path):
    for name, mask in (("IMD002", disc()), ("IMD003", np.dstack([grey(disc())] * 3))):
        save(tmp_path / name / f"{name}_Dermoscopic_Image/{name}.bmp", noise(int(name[3:]), (48, 48, 3)))
        save(tmp_path / name / f"{name}_lesion/{name}_lesion.bmp", mask)
        save(tmp_path / name / f"{name}_roi/{name}_R1_Label4.bmp", disc(3))
    data = raterseg.scan(tmp_path).data
    assert [data.read_masks(case).sum() for case in data.cases] == [disc().sum()] * 2


def write_qubiq(folder):
    def write(path, values):
        path.parent.mkdir(parents=True, exist_ok=True)
        nibabel.Nifti1Image(values.astype(float), np.diag([0.5, 0.5, 1, 1])).to_filename(path)

    for number, case in enumerate(("Training/case01", "Training/case02", "Validation/case01")):
        write(folder / case / "image.nii.gz", noise(number))
        for task, rater in np.ndindex(2, 2):
            write(folder / case / f"task0{task + 1}_seg0{rater + 1}.nii.gz", disc(14 - 8 * task + 4 * rater))


def test_qubiq_in_2d_nifti(tmp_path):
    write_qubiq(tmp_path / "prostate")
    data = raterseg.scan(tmp_path).data
    assert (data.structures.names, data.raters) == (("task01", "task02"), ["seg01", "seg02"])
    assert [case.split for case in data.cases] == ["train", "train", "val"]
    assert raterseg.audit_dataset(data).structures["task01"].agreement.surface_distance.value == pytest.approx(
        2, abs=0.2
    )
    raterseg.fuse(data, tmp_path / ".out", method="intersection")
    assert np.array_equal(nibabel.load(tmp_path / ".out/task02/Training/case01/image.nii.gz").get_fdata(), disc(6))
    write_qubiq(tmp_path / "kidney")
    with pytest.raises(RatersegError, match=r"several of QUBIQ's sets \(kidney, prostate\)"):
        raterseg.scan(tmp_path)


def test_lidc_slots_are_no_raters(tmp_path):
    for number, nodule in enumerate(("LIDC-IDRI-0001/nodule-0", "LIDC-IDRI-0001/nodule-1", "LIDC-IDRI-0002/nodule-0")):
        save(tmp_path / nodule / "images/slice-0.png", noise(number))
        for slot in range(4):
            save(tmp_path / nodule / f"mask-{slot}/slice-0.png", grey(disc(6 - 2 * slot)))
    data = raterseg.scan(tmp_path).data
    assert (data.raters, len(data.annotations)) == ([], 12)
    assert [case.group[-1] for case in data.cases] == list("112")
