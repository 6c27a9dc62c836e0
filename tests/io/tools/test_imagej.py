"""ImageJ's regions of interest, written by roifile or by ImageJ itself."""

import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
from roifile import ROI_TYPE, ImagejRoi, roiwrite

import raterseg
from raterseg import RatersegError, RatersegWarning
from tests.exports import SIDE, areas, square, write_images
from tests.helpers import noise, save

IMAGEJ = Path("/usr/share/java/ij.jar")
DRAWING = """
import ij.*; import ij.gui.*; import ij.io.*; import ij.process.*;
class Draw { public static void main(String[] folder) throws Exception {
    float[] x = {20, 130, 170, 90, 30}, y = {30, 15, 120, 95, 160};
    PolygonRoi spline = new PolygonRoi(x.clone(), y.clone(), 5, Roi.POLYGON);
    spline.fitSpline();
    Roi[] rois = {
        new Roi(10, 20, 30, 41), new OvalRoi(10, 20, 131, 80), new Roi(10, 20, 100, 80, 50), spline,
        new PolygonRoi(x, y, 5, Roi.FREEROI), new EllipseRoi(30, 30, 150, 120, 0.5),
        new ShapeRoi(new OvalRoi(10, 10, 150, 150)).xor(new ShapeRoi(new Roi(50, 50, 140, 30))),
    };
    for (int n = 0; n < rois.length; n++) {
        ByteProcessor mask = new ByteProcessor(200, 200);
        mask.setColor(255);
        mask.fill(rois[n]);
        java.nio.file.Files.write(java.nio.file.Path.of(folder[0], n + ".bin"), (byte[]) mask.getPixels());
        new RoiEncoder(folder[0] + "/in/" + n + ".roi").write(rois[n]);
    }
}}
"""


def roi(side, name, corner=0, **fields):
    found = ImagejRoi.frompoints(np.array(square(side, corner)), name=name)
    for field, value in fields.items():
        setattr(found, field, value)
    return found


def write_set(path, *rois):
    path.parent.mkdir(parents=True, exist_ok=True)
    roiwrite(path, rois if path.suffix == ".zip" else rois[0])
    return path


@pytest.mark.skipif(not (IMAGEJ.exists() and shutil.which("javac")), reason="Debian's libij-java or a JDK is missing.")
def test_each_kind_of_selection_has_the_pixels_that_imagej_fills(tmp_path):
    for number in range(7):
        save(tmp_path / f"in/{number}.png", noise(number, (200, 200)))
    (tmp_path / "Draw.java").write_text(DRAWING)
    subprocess.run(["java", "-Djava.awt.headless=true", "-cp", IMAGEJ, tmp_path / "Draw.java", tmp_path], check=True)
    data = raterseg.scan(tmp_path / "in").data
    assert len(data) == 7
    for item in data:
        theirs = np.fromfile(tmp_path / f"{item.name}.bin", np.uint8).reshape(200, 200) > 0
        assert (item.masks[0, 0] != theirs).sum() <= 0.01 * theirs.sum(), item.name


@pytest.mark.parametrize("place", ["{rater}/{case}_RoiSet.zip", "rois/{case}_{rater}_RoiSet.zip", "unpacked"])
def test_a_set_is_one_mask_and_its_path_tells_the_image_and_the_rater(tmp_path, place):
    write_images(tmp_path / "images", "a.png", "b.png")
    for case, (rater, side) in [(case, pair) for case in "ab" for pair in (("ann", 10), ("bob", 11))]:
        rois = roi(side, "0005-0005"), roi(5, "0022-0022-1", 20)
        if place == "unpacked":
            for each in rois:
                write_set(tmp_path / f"{rater}/{case}_RoiSet/{each.name}.roi", each)
        else:
            write_set(tmp_path / place.format(case=case, rater=rater), *rois)
    sizes = {"ann": 125, "bob": 146}
    assert areas(tmp_path) == {(f"images/{case}.png", who, "foreground"): sizes[who] for case in "ab" for who in sizes}
    assert raterseg.scan(tmp_path).unplaced == {}


def test_a_name_or_a_group_is_a_structure_and_a_line_is_no_area(tmp_path):
    write_images(tmp_path, "a.png")
    rois = roi(10, "CA1"), roi(5, "CA1-1", 20), roi(6, "CA3"), roi(4, "0002-0002", group=2)
    write_set(tmp_path / "a.zip", *rois, roi(9, "scale", roitype=ROI_TYPE.POLYLINE))
    with pytest.warns(RatersegWarning, match=r"polyline \(1\)"):
        found = areas(tmp_path)
    assert {label: area for (_, _, label), area in found.items()} == {"CA1": 125, "CA3": 36, "group-2": 16}


def test_on_a_stack_each_outline_has_its_slice(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise(0, (5, SIDE, SIDE)), imagej=True, metadata={"axes": "ZYX"})
    rois = [roi(10, "x", z_position=2), roi(5, "x-1", position=3), roi(4, "0005-0002-0002")]
    write_set(tmp_path / "a.zip", *rois)
    assert raterseg.scan(tmp_path).data[0].masks.any(axis=(0, 1)).sum(axis=(1, 2)).tolist() == [0, 100, 25, 0, 16]
    (tmp_path / "a.zip").unlink()
    write_set(tmp_path / "a.zip", roi(10, "x"))
    with pytest.raises(RatersegError, match="on none of its image's 5 slices"):
        raterseg.scan(tmp_path)


@pytest.mark.parametrize("fault", ["cut archive", "cut region", "larger image"])
def test_a_set_that_cannot_be_its_images_is_refused(tmp_path, fault):
    write_images(tmp_path, "a.png")
    path = write_set(tmp_path / "a_RoiSet.zip", roi(10, "x", 90 * (fault == "larger image")))
    if fault == "cut archive":
        path.write_bytes(path.read_bytes()[:-30])
    elif fault == "cut region":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("x.roi", roi(10, "x").tobytes()[:70])
    with pytest.raises(RatersegError, match=r"a_RoiSet\.zip: (this ImageJ export cannot be read|has outlines beyond)"):
        raterseg.scan(tmp_path)
