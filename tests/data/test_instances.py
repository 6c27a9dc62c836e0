"""Numbered maps and separate shapes are objects, and class maps never are."""

import numpy as np
import pytest
import roifile
import tifffile

import raterseg
from raterseg.data.masks.reader import MaskReader
from raterseg.io.tools.coco import coco_objects, write_coco
from tests.data.answering import answered, question
from tests.exports import SIDE, cvat_image, square, write_cvat, write_images, write_json
from tests.helpers import noise, save, write_study


def cells(rng, count, shape=(96, 96), radius=7):
    """Round objects at random places, which touch where they are close, numbered in random order."""
    places = np.moveaxis(np.indices(shape), 0, -1)
    centres = rng.choice(places[(slice(3, None, 6),) * len(shape)].reshape(-1, len(shape)), count, replace=False)
    distances = np.linalg.norm(places[..., None, :] - centres, axis=-1)
    return ((distances.argmin(axis=-1) + 1) * (distances.min(axis=-1) < radius)).astype(np.uint16)


def shuffled(rng, numbers):
    return np.append(0, 1 + rng.permutation(numbers.max())).astype(np.uint16)[numbers]


def tiles(count, side=8):
    numbers = np.kron(np.arange(1, 65).reshape(8, 8), np.ones((side, side), int))
    return (numbers * (numbers <= count)).astype(np.uint8)


def counts(data):
    return [[int(mask.max()) for mask in item.objects[:, 0]] for item in data]


@pytest.mark.parametrize(
    ("numbers", "renumbers"),
    [((4, 4, 4), True), ((9, 12, 7), False), ((40, 40), False), ((60,), True), ((0, 1, 8, 11), False)],
    ids=["shuffled", "counts vary", "many", "one image", "some have few"],
)
def test_numbered_maps_are_recognised(tmp_path, numbers, renumbers):
    rng = np.random.default_rng(1)
    maps = [cells(rng, count) if count else np.zeros((96, 96), np.uint16) for count in numbers]
    write_study(tmp_path, [{"ann": each, "bob": shuffled(rng, each) if renumbers else each} for each in maps])
    data = raterseg.load_dataset(tmp_path)
    assert data.instances
    assert data.structures.names == ("foreground",)
    assert counts(data) == [[count, count] for count in numbers]
    for item, each in zip(data, maps, strict=True):
        assert np.array_equal(item.masks[1, 0], each > 0)
        assert np.array_equal(item.objects[0, 0], each)
    [masks] = data.structure_masks(data.cases[-1], margin=2)
    assert np.array_equal(masks.numbers[0], maps[-1][masks.box])


def test_a_raters_numbers_need_not_start_at_one(tmp_path):
    maps = [cells(np.random.default_rng(count), count) for count in (7, 9, 8)]
    data = raterseg.load_dataset(write_study(tmp_path, [{"ann": x, "bob": (x + 10) * (x > 0)} for x in maps]))
    assert counts(data) == [[7, 7], [9, 9], [8, 8]]


def test_a_few_lesions_of_any_size_are_asked_about(tmp_path):
    maps = np.zeros((3, 96, 96), np.uint8)
    for labels, places in zip(maps, ([0, 7, 5], [8, 1, 3, 2], [4]), strict=True):
        for number, (place, side) in enumerate(zip(places, (3, 28, 9, 20), strict=False), start=1):
            labels[place // 3 * 32 :, place % 3 * 32 :][:side, :side] = number
    write_study(tmp_path, [{"ann": labels} for labels in maps])
    assert counts(answered(tmp_path, "up to 4 values", "only number")) == [[3], [4], [1]]


def test_numbered_volumes_are_recognised():
    rng = np.random.default_rng(0)
    maps = [cells(rng, count, (18, 24, 24), 4) for count in (8, 12, 10)]
    images = [raterseg.Image.from_array(noise(n, each.shape), spacing=(1, 1, 1)) for n, each in enumerate(maps)]
    data = raterseg.dataset_from_arrays(images, [{"ann": each} for each in maps])
    assert [np.array_equal(item.objects[0, 0], each) for item, each in zip(data, maps, strict=True)] == [True] * 3


def organs(rng, present):
    """Each value keeps its place and its size, give or take."""
    labels = np.zeros((96, 96), np.uint8)
    for value in present:
        top, left = 2 + 24 * np.array(divmod(value - 1, 4)) + rng.integers(-2, 3, 2)
        labels[top : top + 2 + value, left : left + 2 + value] = value
    return labels


@pytest.mark.parametrize("sizes", [(3, 3, 3), (3, 2, 1), (16, 16, 16), (16, 15, 14, 16)])
def test_class_maps_are_never_objects(tmp_path, sizes):
    rng = np.random.default_rng(0)
    drawn = [{rater: organs(rng, range(1, size + 1)) for rater in ("ann", "bob")} for size in sizes]
    data = raterseg.load_dataset(write_study(tmp_path, drawn))
    assert (data.instances, len(data.structures)) == (False, max(sizes))


def test_classes_of_many_cells_each_are_no_objects(tmp_path):
    rng = np.random.default_rng(0)
    drawn = [{"ann": ((each := cells(rng, 40)) % kinds + 1).astype(np.uint8) * (each > 0)} for kinds in (5, 6, 7)]
    assert len(raterseg.load_dataset(write_study(tmp_path, drawn)).structures) == 7


@pytest.mark.parametrize("numbers", [(3, 4, 2), (8, 8, 8), (50, 50)], ids=["few", "as many on each", "an atlas"])
def test_doubt_is_a_question_that_either_line_settles(tmp_path, numbers):
    rng = np.random.default_rng(0)
    write_study(tmp_path, [{"ann": tiles(count) if count > 32 else cells(rng, count)} for count in numbers])
    assert len(question(tmp_path, f"{max(numbers)} values")) == 2
    assert counts(answered(tmp_path, "values", "only number")) == [[count] for count in numbers]
    assert len(answered(tmp_path, "values", "is a structure").structures) == max(numbers)


def test_declared_objects_keep_their_name_and_ignored_pixels_and_meet_plain_masks(tmp_path):
    numbers, plain = tiles(3), (tiles(3) % 2 == 1)
    numbers[:8, 8:16] = 200
    settings = "[structures]\ncell = [7]\n[masks]\ninstances = true\nignore = [200]\n"
    data = raterseg.load_dataset(write_study(tmp_path, [{"ann": numbers, "bob": plain * np.uint8(7)}], settings))
    assert (data.structures.names, data[0].ignored[0].sum(), data[0].masks[0].sum()) == (("cell",), 64, 128)
    assert counts(data) == [[2, 2]]


def test_a_numbered_output_is_read_among_objects_only(tmp_path):
    file = save(tmp_path / "a.png", tiles(5))
    structures = raterseg.dataset_from_arrays([noise()], [np.eye(48)]).structures
    reader, mask = MaskReader.for_outputs(structures, instances=True).checked(file, None, (64, 64))
    assert np.array_equal(reader.objects(mask, 0, (64, 64)).whole(), tiles(5))
    with pytest.raises(raterseg.RatersegError, match="has the value 5"):
        MaskReader.for_outputs(structures).read_checked(file, None, (64, 64))


OBJECTS = [[square(6)], [(np.array(square(6)) + np.array([6, 0])).tolist()], [square(4, 20), square(4, 30)]]
"""Two that touch, and one in two parts."""
RINGS = [(number, ring) for number, rings in enumerate(OBJECTS, start=1) for ring in rings]


def as_coco(folder):
    annotations = [{"image_id": 1, "segmentation": [np.ravel(ring).tolist() for ring in each]} for each in OBJECTS]
    write_json(folder / "a.json", {"images": [{"id": 1, "file_name": "a.png"}], "annotations": annotations})


def as_cvat(folder):
    points = [(number, ";".join(f"{x},{y}" for x, y in ring)) for number, ring in RINGS]
    marks = "".join(f'<polygon label="cell" group_id="{number // 3}" points="{text}"/>' for number, text in points)
    write_cvat(folder / "a.xml", [cvat_image("a.png", 0, marks)])


def as_labelme(folder):
    shapes = [{"label": "cell", "points": ring, "group_id": 0 if number == 3 else None} for number, ring in RINGS]
    write_json(folder / "a.json", {"imagePath": "a.png", "shapes": shapes})


def as_qupath(folder):
    shapes = [{"type": "MultiPolygon", "coordinates": [[ring] for ring in rings]} for rings in OBJECTS]
    write_json(folder / "a.geojson", [{"type": "Feature", "geometry": shape} for shape in shapes])


def as_yolo(folder):
    rows = (" ".join(map(str, [0, *np.ravel(ring) / SIDE])) for _, ring in RINGS)
    (folder / "a.txt").write_text("\n".join(rows))


def as_imagej(folder):
    roifile.roiwrite(folder / "a_RoiSet.zip", [roifile.ImagejRoi.frompoints(ring) for _, ring in RINGS])


def as_files(folder):
    lines = ["image,mask,rater,piece"]
    for number, rings in enumerate(OBJECTS):
        mask = np.zeros((SIDE, SIDE), np.uint8)
        for (left, top), _, (right, bottom), _ in rings:
            mask[top:bottom, left:right] = 255
        lines.append(f"a.png,masks/{save(folder / f'masks/{number}.png', mask).name},ann,{number}")
    (folder / "manifest.csv").write_text("\n".join(lines))


@pytest.mark.parametrize("write", [as_coco, as_cvat, as_labelme, as_qupath, as_yolo, as_imagej, as_files])
def test_separate_shapes_stay_separate_objects(tmp_path, write):
    write_images(folder := tmp_path / "in", "a.png")
    write(folder)
    sizes = [16, 16, 36, 36] if write in (as_yolo, as_imagej) else [32, 36, 36]
    sets = [raterseg.load_dataset(folder)]
    if write is not as_files:
        raterseg.scan(folder, tmp_path / "saved.csv")
        sets.append(raterseg.load_dataset(tmp_path / "saved.csv"))
    for data in sets:
        assert data.instances
        assert sorted(np.bincount(data[0].objects.ravel())[1:]) == sizes
    (folder / "dataset.toml").write_text("[masks]\ninstances = false\n")
    joined = raterseg.load_dataset(folder)
    assert (joined.instances, sorted(np.bincount(joined[0].objects.ravel())[1:])) == (False, [16, 16, 72])


@pytest.mark.parametrize(("corners", "are_objects"), [((0,), False), ((0, 20), False), ((0, 3), True)])
def test_a_shape_or_two_are_a_region_unless_they_touch(tmp_path, corners, are_objects):
    write_images(tmp_path, "a.png")
    shapes = [{"label": "lung", "points": square(6, corner)} for corner in corners]
    write_json(tmp_path / "a.json", {"imagePath": "a.png", "shapes": shapes})
    data = raterseg.load_dataset(tmp_path)
    assert (data.instances, counts(data)) == (are_objects, [[len(corners)]])


def test_labels_that_count_up_are_asked_about(tmp_path):
    for count, image in enumerate(write_images(tmp_path, "a.png", "b.png"), start=2):
        shapes = [{"label": f"cell {n + 1}", "points": square(6, 8 * n)} for n in range(count)]
        write_json(image.with_suffix(".json"), {"imagePath": image.name, "shapes": shapes})
    data = answered(tmp_path, "labels are numbered", "only number")
    assert (data.structures.names, counts(data)) == (("cell",), [[2], [3]])
    assert len(answered(tmp_path, "labels are numbered", "is a structure").structures) == 3


def test_outlines_on_neighbouring_slices_are_one_object(tmp_path):
    (tmp_path / "in").mkdir()
    tifffile.imwrite(tmp_path / "in/a.tif", noise(0, (5, SIDE, SIDE)), imagej=True, metadata={"axes": "ZYX"})
    rois = [roifile.ImagejRoi.frompoints(ring, z=z) for z in (1, 2) for _, ring in RINGS]
    roifile.roiwrite(tmp_path / "in/a_RoiSet.zip", rois)
    for data in (raterseg.scan(tmp_path / "in", tmp_path / "a.csv").data, raterseg.load_dataset(tmp_path / "a.csv")):
        assert sorted(np.bincount(data[0].objects.ravel())[1:]) == [32, 32, 72, 72]


def test_coco_keeps_an_entry_for_each_number(tmp_path):
    numbers = tiles(20, 5) % 7
    write_images(tmp_path, "a.png")
    write_coco(tmp_path / "a.json", ("cell",), {"a.png": coco_objects(numbers[None])})
    assert np.array_equal(raterseg.load_dataset(tmp_path)[0].objects[0, 0], numbers)
