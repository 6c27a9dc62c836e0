"""Which image, rater and split the marks of an export belong to."""

import base64

import pytest

import raterseg
from raterseg import RatersegError, RatersegWarning
from tests.exports import (
    areas,
    areas_in,
    cvat_image,
    cvat_project,
    square,
    studio_region,
    studio_task,
    write_coco,
    write_cvat,
    write_images,
    write_json,
)
from tests.helpers import disc, grey, save

ONE_PER_NAME = "[images]\none_per_name = true"
TWO_TASKS = [cvat_image("eye.png", 10, task_id=1), cvat_image("eye_1.png", 20, task_id=2)]


@pytest.mark.parametrize(("assignees", "raters"), [(("ann", "bob"),) * 2, (("admin", "admin"), ("first", "second"))])
def test_an_image_that_cvat_renamed_in_a_second_task_is_the_same_image(tmp_path, assignees, raters):
    write_images(tmp_path, "eye.png", "eye_1.png", "eye_2.png", seed=0)
    tasks = cvat_project(*zip(("first", "second"), assignees, strict=True), ("third", "cy"))
    write_cvat(tmp_path / "annotations.xml", [*TWO_TASKS, cvat_image("eye_2.png", 30, task_id=3)], tasks)
    third = "cy" if assignees == raters else "third"
    expected = zip((*raters, third), (100, 400, 900), strict=True)
    assert areas(tmp_path) == {("eye.png", rater, "lesion"): area for rater, area in expected}


def test_another_picture_under_a_numbered_name_stays_another_image(tmp_path):
    write_images(tmp_path, "eye.png", "eye_1.png")
    write_cvat(tmp_path / "annotations.xml", TWO_TASKS, cvat_project(("a", "ann"), ("b", "bob")))
    assert areas(tmp_path) == {("eye.png", "ann", "lesion"): 100, ("eye_1.png", "bob", "lesion"): 400}


def test_a_renamed_image_without_its_own_file_goes_by_its_raters_or_its_tasks_folder(tmp_path):
    write_images(tmp_path / "one", "eye.png")
    write_cvat(tmp_path / "one/a.xml", TWO_TASKS, cvat_project(("a", "ann"), ("b", "bob")))
    (tmp_path / "one/dataset.toml").write_text(ONE_PER_NAME)
    assert areas(tmp_path / "one") == {("eye.png", "ann", "lesion"): 100, ("eye.png", "bob", "lesion"): 400}
    write_cvat(tmp_path / "one/a.xml", TWO_TASKS, cvat_project(("a", "ann"), ("b", "ann")))
    assert areas(tmp_path / "one") == {("eye.png", "ann", "lesion"): 100}
    write_images(tmp_path / "two", "smith/eye.png", "jones/eye.png")
    write_cvat(tmp_path / "two/a.xml", TWO_TASKS, cvat_project(("smith", "ann"), ("jones", "bob")))
    assert areas(tmp_path / "two") == {("smith/eye.png", "ann", "lesion"): 100, ("jones/eye.png", "bob", "lesion"): 400}


@pytest.mark.parametrize("first", ["Train", "default"])
def test_cvat_subsets_tell_equal_names_apart_and_are_splits(tmp_path, first):
    write_images(tmp_path, f"images/{first}/0.png", "images/Test/0.png")
    images = [cvat_image("0.png", 10, subset=first, task_id=1), cvat_image("0.png", 20, subset="Test", task_id=2)]
    write_cvat(tmp_path / "annotations.xml", images, cvat_project(("a", "ann"), ("b", "bob")))
    data = raterseg.scan(tmp_path).data
    assert {case.split: data.read_masks(case).sum() for case in data.cases} == {"train": 100, "test": 400}
    (tmp_path / "images/Test/0.png").unlink()
    result = raterseg.scan(tmp_path)
    assert list(areas_in(result.data, tmp_path).values()) == [100]
    assert "not found" in result.unplaced["Test/0.png"]


def test_a_subset_for_each_rater_is_one_set_of_images(tmp_path):
    write_images(tmp_path, "images/a/0.png", "images/b/0.png", seed=0)
    images = [cvat_image("0.png", 10, subset="a", task_id=1), cvat_image("0.png", 20, subset="b", task_id=2)]
    write_cvat(tmp_path / "annotations.xml", images, cvat_project(("a", "ann"), ("b", "bob")))
    assert areas(tmp_path) == {("images/a/0.png", "ann", "lesion"): 100, ("images/a/0.png", "bob", "lesion"): 400}


def test_cvats_coco_export_has_subsets_and_renamed_images_too(tmp_path):
    write_images(tmp_path, "images/Train/0.png", "images/Train/0_1.png", seed=5)
    write_images(tmp_path, "images/Test/0.png")
    for subset, images in (("Train", {"0.png": 10, "0_1.png": 20}), ("Test", {"0.png": 30})):
        drawn = {name: {"lesion": side} for name, side in images.items()}
        write_coco(tmp_path / f"annotations/instances_{subset}.json", drawn, attributes={"occluded": False})
    assert areas(tmp_path) == {
        ("images/Train/0.png", None, "lesion"): [100, 400],
        ("images/Test/0.png", None, "lesion"): 900,
    }


def test_exports_for_each_rater_and_split(tmp_path):
    write_images(tmp_path, "a.png", "b.png")
    for rater in ("ann", "bob"):
        for split, image in (("train", "a.png"), ("test", "b.png")):
            write_coco(tmp_path / rater / f"{split}.json", {image: {"lesion": 10}})
    data = raterseg.scan(tmp_path).data
    assert (data.raters, {case.name: case.split for case in data.cases}) == (
        ["ann", "bob"],
        {"a": "train", "b": "test"},
    )


def test_replica_jobs_are_raters_and_their_merge_is_none(tmp_path):
    write_images(tmp_path, "a.png", "b.png", "c.png")
    jobs = [("ann", "ab", "manual"), ("bob", "ab", "manual"), ("ann", "bc", "manual"), ("boss", "ab", "consensus")]
    for number, (assignee, names, source) in enumerate(jobs):
        meta = f"<job><assignee><username>{assignee}</username></assignee></job>"
        write_cvat(tmp_path / f"job_{number}.xml", [cvat_image(f"{n}.png", 10, source=source) for n in names], meta)
    task = write_cvat(tmp_path / "task.xml", [cvat_image("a.png", 0)], "<task><id>1</id></task>")
    write_cvat(tmp_path / "parent.xml", [cvat_image("a.png", 0)], "<job><assignee/></job>")
    result = raterseg.scan(tmp_path)
    assert (result.data.raters, len(result.data.annotations)) == (["ann", "bob"], 6)
    assert set(result.unplaced) == {"job_3.xml", "task.xml", "parent.xml"}
    with pytest.raises(RatersegError, match="replica jobs"):
        raterseg.scan(task)
    with pytest.warns(RatersegWarning, match="merge of several raters"):
        assert raterseg.scan(tmp_path / "job_3.xml").data.raters == []


@pytest.mark.parametrize(
    ("here", "missing"),
    [
        ("patient1/001.png", "patient2/001.png"),
        ("smith/001.png", "jones/001.png"),
        ("smith/ct/001.png", "jones/ct/001.png"),
        ("001.png", "old/001.png"),
        ("001.png", "001.jpg"),
    ],
)
def test_marks_of_a_missing_image_do_not_go_to_its_namesake(tmp_path, here, missing):
    write_images(tmp_path, here)
    write_coco(tmp_path / "a.json", {missing: {"lesion": 20}, here: {"lesion": 10}})
    result = raterseg.scan(tmp_path)
    assert areas_in(result.data, tmp_path) == {(here, None, "lesion"): 100}
    assert "not found" in result.unplaced[missing]


@pytest.mark.parametrize(("here", "missing"), [("patient1", "patient2"), ("train", "test"), ("smith", "jones")])
def test_the_only_entry_of_a_name_does_not_go_to_another_folder_of_the_study(tmp_path, here, missing):
    write_images(tmp_path, f"{here}/1.png", f"{here}/2.png")
    write_coco(tmp_path / "a.json", {f"{missing}/1.png": {"lesion": 20}, f"{here}/2.png": {"lesion": 10}})
    assert areas(tmp_path) == {(f"{here}/2.png", None, "lesion"): 100}


def test_another_machines_folders_do_not_matter(tmp_path):
    write_images(tmp_path, "images/1.png")
    save(tmp_path / "masks/1.png", grey(disc()))
    write_coco(tmp_path / "ann.json", {"C:\\Users\\ann\\pics\\1.png": {"lesion": 10}})
    write_coco(tmp_path / "bob.json", {"/home/bob/1.png": {"lesion": 20}})
    assert areas(tmp_path) == {("images/1.png", "ann", "lesion"): 100, ("images/1.png", "bob", "lesion"): 400}


def test_each_patients_export_takes_the_images_beside_it(tmp_path):
    write_images(tmp_path, "patient1/images/0.png", "patient2/images/0.png")
    for number in (1, 2):
        write_cvat(tmp_path / f"patient{number}/annotations.xml", [cvat_image("0.png", 10 * number)])
    assert areas(tmp_path) == {(f"patient{n}/images/0.png", None, "lesion"): 100 * n**2 for n in (1, 2)}
    write_cvat(tmp_path / "all.xml", [cvat_image("0.png", 30)])
    with pytest.raises(RatersegError, match=r"0\.png could be any of"):
        raterseg.scan(tmp_path)


def test_two_entries_that_fit_one_file_equally_are_refused(tmp_path):
    write_images(tmp_path, "scan.png", "other.png")
    uploads = ["1a2b3c4d-scan.png", "9f8e7d6c-scan.png", "0f8e7d6c-other.png"]
    tasks = [studio_task(f"/data/upload/1/{name}", [studio_region(10)]) for name in uploads]
    write_json(tmp_path / "export.json", tasks)
    with pytest.raises(RatersegError, match=r"scan\.png: several entries fit it, and nothing tells whose it is"):
        raterseg.scan(tmp_path)
    assert list(areas(tmp_path, skip_bad=True)) == [("other.png", "user-1", "lesion")]
    write_json(tmp_path / "export.json", tasks[:2])
    write_images(tmp_path, *uploads[:2])
    assert {image for image, _, _ in areas(tmp_path)} == set(uploads[:2])


@pytest.mark.parametrize(("count", "shift", "is_proved"), [(4, 0, True), (4, 1, False), (1, 0, False)])
def test_uploads_of_one_name_are_one_image_only_if_their_marks_or_the_user_say_so(tmp_path, count, shift, is_proved):
    def task(user, number):
        corner = 15 * ((number + shift * user) % count)
        region = studio_region(value={"points": square(30 + 5 * user, corner)})
        return studio_task(f"/data/upload/1/{user}a2b3c4d-{number}.png", [region], first_user=user)

    write_images(tmp_path, *(f"{number}.png" for number in range(count)))
    write_json(tmp_path / "export.json", [task(user, number) for user in (1, 2) for number in range(count)])
    if not is_proved:
        with pytest.raises(RatersegError, match=r"(?s)do not show whether they are of one image.*one_per_name = true"):
            raterseg.scan(tmp_path)
        (tmp_path / "dataset.toml").write_text(ONE_PER_NAME)
    assert [item.raters for item in raterseg.scan(tmp_path).data] == [("user-1", "user-2")] * count


def test_a_tag_that_no_field_is_named_like_is_refused(tmp_path):
    write_images(tmp_path, "l.png", "r.png")
    write_json(tmp_path / "a.json", [studio_task({"left": "l.png", "right": "r.png"}, [studio_region(10)])])
    with pytest.raises(RatersegError, match="Give the field the tag's name"):
        raterseg.scan(tmp_path)


@pytest.mark.parametrize("ending", [".json", ""])
def test_label_studios_storage_has_a_file_for_each_annotation(tmp_path, ending):
    write_images(tmp_path / "images", "a.png", "b.png")
    for number, (name, user) in enumerate([("a", "ann"), ("a", "bob"), ("b", "ann"), ("b", "bob")]):
        task = {"id": ord(name), "data": {"image": f"s3://bucket/{name}.png"}}
        stored = {"completed_by": {"email": user}, "result": [studio_region(10 + number)], "task": task}
        write_json(tmp_path / f"export/{number}{ending}", {**stored, "was_cancelled": number == 3})
    expected = {("a", "ann"): 100, ("a", "bob"): 121, ("b", "ann"): 144}
    assert areas(tmp_path) == {(f"images/{name}.png", user, "lesion"): n for (name, user), n in expected.items()}
    assert raterseg.scan(tmp_path).unplaced == {}


def test_label_studios_names_for_uploads(tmp_path):
    uploads = {
        "scan (1).png": "/data/upload/1/2a2b3c4d-scan_1.png",
        "left,eye é.png": "/data/upload/1/4a2b3c4d-lefteye_%C3%A9.png",
        "src.png": "/data/upload/src_ZoqW18z.png",
        "exported.png": "images/0a1b2c3d__4a2b3c4d-exported.png",
        "a&b?.png": "/data/local-files/?d=a%26b%3F.png",
    }
    write_images(tmp_path, *uploads, "view.png")
    addresses = [*uploads.values(), "/data/upload/view_lateral.png"]
    write_json(tmp_path / "export.json", [studio_task(address, [studio_region(10)]) for address in addresses])
    assert {image for image, _, _ in areas(tmp_path)} == set(uploads)


def test_names_that_differ_only_in_what_an_upload_would_drop_stay_apart(tmp_path):
    sides = {"a b.png": 10, "a_b.png": 20, "a,b.png": 30}
    write_images(tmp_path, *sides)
    write_coco(tmp_path / "a.json", {name: {"lesion": side} for name, side in sides.items()})
    assert areas(tmp_path) == {(name, None, "lesion"): side**2 for name, side in sides.items()}


@pytest.mark.parametrize("tags", [("left", "right"), ("img_left", "imageRight")])
def test_each_image_tag_has_its_own_regions(tmp_path, tags):
    write_images(tmp_path, "l.png", "r.png", "atlas.png")
    regions = [studio_region(side, to_name=tag) for side, tag in zip((10, 20), tags, strict=True)]
    data = {"atlas": "atlas.png", "right": "r.png", "left": "l.png"}
    write_json(tmp_path / "a.json", [studio_task(data, regions)])
    assert areas(tmp_path) == {("l.png", "user-1", "lesion"): 100, ("r.png", "user-1", "lesion"): 400}
    write_json(tmp_path / "a.json", [studio_task({"first": "l.png", "second": "r.png"}, regions)])
    with pytest.raises(RatersegError, match="Give the field the tag's name"):
        raterseg.scan(tmp_path)


def test_each_image_of_a_list_has_its_own_regions(tmp_path):
    write_images(tmp_path, "a.png", "b.png", "c.png")
    regions = [studio_region(20, item_index=1), studio_region(10, item_index=0)]
    write_json(tmp_path / "a.json", [studio_task({"images": ["a.png", "b.png", "c.png"]}, regions)])
    (tmp_path / "dataset.toml").write_text('[masks]\nunmarked = "empty"')
    assert list(areas(tmp_path).values()) == [100, 400, 0]


def test_exports_without_their_images(tmp_path):
    write_cvat(tmp_path / "a.xml", TWO_TASKS, cvat_project(("a", "ann"), ("b", "bob")))
    expected = {("eye", "ann", "lesion"): 100, ("eye", "bob", "lesion"): 400}
    (tmp_path / "dataset.toml").write_text(ONE_PER_NAME)
    assert areas(tmp_path) == areas(tmp_path, tmp_path / "a.xml", images="none") == expected


def test_cvat_numbers_a_name_twice_where_the_first_number_is_taken(tmp_path):
    write_images(tmp_path, "a.png", "a_1_1.png", seed=1)
    write_images(tmp_path, "a_1.png", seed=2)
    images = [
        cvat_image("a.png", 5, task_id=1),
        cvat_image("a_1.png", 6, task_id=1),
        cvat_image("a_1_1.png", 7, task_id=2),
    ]
    write_cvat(tmp_path / "annotations.xml", images, cvat_project(("a", "ann"), ("b", "bob")))
    assert areas(tmp_path) == {
        ("a.png", "ann", "lesion"): 25,
        ("a.png", "bob", "lesion"): 49,
        ("a_1.png", "ann", "lesion"): 36,
    }


@pytest.mark.parametrize(
    ("image", "exports"),
    [
        ("patient1/images/1.png", {"patient1/a.json": "1.png", "patient2/a.json": "1.png"}),
        ("train/1.png", {"train/a.json": "1.png", "test/a.json": "1.png"}),
        ("train2017/1.png", {"instances_train2017.json": "1.png", "instances_val2017.json": "1.png"}),
        ("site1/1.png", {"ann.json": "site1/1.png", "bob.json": "site2/1.png"}),
    ],
)
def test_an_export_whose_image_is_missing_does_not_take_another_exports(tmp_path, image, exports):
    write_images(tmp_path, image)
    for (path, name), side in zip(exports.items(), (10, 20), strict=True):
        write_coco(tmp_path / path, {name: {"lesion": side}})
    result = raterseg.scan(tmp_path)
    assert list(areas_in(result.data, tmp_path).values()) == [100]
    assert any("not found" in reason for reason in result.unplaced.values())


def test_two_exports_folders_show_that_one_file_cannot_be_both_their_images(tmp_path):
    write_images(tmp_path, "1.png")
    for rater, folder in (("ann", "patient1"), ("bob", "patient2")):
        write_coco(tmp_path / f"{rater}.json", {f"{folder}/1.png": {"lesion": 10}})
    with pytest.raises(RatersegError, match="nothing tells whose it is"):
        raterseg.scan(tmp_path)


def test_an_exports_split_picks_among_namesakes_but_may_list_images_of_another_folder(tmp_path):
    write_images(tmp_path, "train/1.png", "val/1.png", "train/2.png")
    write_coco(tmp_path / "train.json", {"1.png": {"lesion": 10}})
    write_coco(tmp_path / "val.json", {"1.png": {"lesion": 20}, "2.png": {"lesion": 30}})
    data = raterseg.scan(tmp_path).data
    assert {case.name: (case.split, data.read_masks(case).sum()) for case in data.cases} == {
        "train/1": ("train", 100),
        "val/1": ("val", 400),
        "train/2": ("val", 900),
    }


def test_a_mask_does_not_stand_in_for_its_missing_image(tmp_path):
    write_images(tmp_path, "images/a.png")
    save(tmp_path / "masks/b.png", grey(disc(shape=(40, 40))))
    write_coco(tmp_path / "coco.json", {"a.png": {"lesion": 10}, "b.png": {"lesion": 20}})
    assert areas(tmp_path) == {("images/a.png", None, "lesion"): 100}


def test_a_task_that_nobody_annotated_keeps_its_image(tmp_path):
    write_images(tmp_path, "north/1.png", "b.png")
    tasks = [
        studio_task("/data/local-files/?d=north/1.png"),
        studio_task("/data/local-files/?d=south/1.png", [studio_region(10)]),
        studio_task("b.png", [studio_region(20)]),
    ]
    write_json(tmp_path / "export.json", tasks)
    assert areas(tmp_path) == {("b.png", "user-1", "lesion"): 400}


def test_an_image_in_cloud_storage_behind_label_studios_proxy(tmp_path):
    write_images(tmp_path, "a.png", "b.png")
    address = f"/tasks/5/resolve/?fileuri={base64.urlsafe_b64encode(b's3://bucket/b.png').decode()}"
    write_json(tmp_path / "export.json", [studio_task(address, [studio_region(10)])])
    assert areas(tmp_path) == {("b.png", "user-1", "lesion"): 100}
