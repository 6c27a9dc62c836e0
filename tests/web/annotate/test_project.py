"""A project, through the routes that its pages use."""

import random
import re
import shutil
import sqlite3
import stat
import subprocess

import httpx
import numpy as np
import pytest

import raterseg
from raterseg import RatersegError
from raterseg.web.annotate.store import _BREAK_SECONDS
from tests.helpers import command, noise, read_csv, save
from tests.inference.clicks.stand_in import use_stand_in
from tests.volumes import ball, save_nifti
from tests.web.annotate.annotating import annotating, block, draw, write_images
from tests.web.reviewing import SECRET, enclosed, square

pytestmark = pytest.mark.filterwarnings("ignore::raterseg.RatersegWarning")
BOXES = {"ann": (10, 10, 30, 30), "bob": (10, 10, 34, 30)}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "project"


@pytest.fixture
def start(tmp_path, folder):
    flags = {"raters": "ann,bob", "overlap": 0.5, "repeats": 0}
    return lambda count=6, **more: annotating(write_images(tmp_path / "images", count), folder, **flags | more)


def masks_of(folder):
    return {
        (item.name, rater): masks
        for item in raterseg.load_dataset(folder)
        for rater, masks in zip(item.raters, item.masks, strict=True)
    }


def test_only_finished_answers_are_masks_and_other_commands_read_them(start, folder, tmp_path):
    with start(10, repeats=0.1) as running:
        ann, bob, queue = running.rater("ann"), running.rater("bob"), running.queue("ann")
        with pytest.raises(RatersegError, match="lists no masks"):
            raterseg.load_dataset(folder)
        draw(ann, 0, BOXES["ann"])
        draw(bob, 0, BOXES["bob"])
        assert "Nothing is drawn" in ann.question(1, "decision", status="accepted", source="blank")
        ann.act(1, "decision", status="accepted", source="blank", is_meant_empty=True, asks=True)
        ann.act(2, "decision", status="flagged", by="bob")
        ann.fill(3, "blank", 0, BOXES["ann"])
        ann.fill(0, "draft", 0, (0, 0, 5, 5))
        masks = masks_of(folder)
        assert set(masks) == {(queue[0], "ann"), (queue[0], "bob"), (queue[1], "ann")}
        assert all(np.array_equal(masks[queue[0], name], [block(*box)]) for name, box in BOXES.items())
        assert not masks[queue[1], "ann"].any()
        answers = {(row["image"], row["rater"]): row["answer"] for row in read_csv(folder / "answers.csv")}
        assert [answers[name, "ann"] for name in queue[:3]] == ["drawn", "nothing here", "cannot judge"]
        assert [running.people()["ann"][key] for key in ("done", "nothing", "unjudged")] == [3, 1, 1]
        [told] = running.lead.get("/api/agreement").json()["structures"]
        assert (told["dice"], [person["size"] for person in told["people"]]) == ("0.91", ["-17%", "+20%"])
        ann.act(0, "decision", status=None)
        assert (queue[0], "ann") not in masks_of(folder)
        raterseg.fuse(folder, tmp_path / "fused")


def test_after_random_work_and_new_plans_the_data_set_holds_what_was_shown(start, folder):
    rng, expected, shown = random.Random(0), {}, {}
    with start(12) as running:
        clients = {name: running.rater(name) for name in BOXES}
        for step in range(45):
            client, index = clients[name := rng.choice(list(BOXES))], rng.randrange(3)
            subject, key = (running.queue(name)[index], name), client.details(index)["chosen"] or "blank"
            mask = enclosed(client.get(f"/api/images/{index}/outlines?source={key}").json()["outlines"][key])[0]
            assert np.array_equal(mask, shown.pop(subject, mask))
            kind = rng.choice(["fill", "fill", "fill", "accepted", "accepted", "flagged", None, "undo"])
            if kind == "fill":
                box = (left := rng.randrange(36), top := rng.randrange(36), left + 12, top + 12)
                client.fill(index, key, 0, box)
                shown[subject] = mask | block(*box)
            elif kind == "undo":
                client.act(index, "undo")
            elif (after := client.act(index, "decision", status=kind, source=key).json()) and rng.random() < 0.2:
                client.act(index, "decision/undo", revision=after)
            else:
                expected[subject] = mask if kind == "accepted" else None
            if step % 15 == 14:
                running.change("add", f"newcomer {step}")
    masks = masks_of(folder)
    assert masks.keys() == {subject for subject, mask in expected.items() if mask is not None}
    assert all(np.array_equal(masks[subject], [expected[subject]]) for subject in masks)


def test_a_repeat_looks_like_any_image_and_both_attempts_count(start, folder):
    with start(8, raters="ann", repeats=0.1) as running:
        ann, queue = running.rater("ann"), running.queue("ann")
        first, second = (place for place, name in enumerate(queue) if queue.count(name) == 2)
        draw(ann, first, BOXES["ann"])
        assert [source["key"] for source in ann.details(second)["sources"]] == ["blank"]
        assert "patient" not in ann.get("/api/page").text + ann.get("/api/state").text + str(ann.details(second))
        draw(ann, second, BOXES["bob"])
        assert [row["attempt"] for row in read_csv(folder / "manifest.csv")] == ["1", "2"]
        assert running.lead.get("/api/agreement").json()["structures"][0]["people"][0]["repeats"] == "0.91"


def test_no_link_opens_another_persons_masks(start):
    with start() as running:
        ann, bob = running.rater("ann"), running.rater("bob")
        assert running.queue("ann")[0] == running.queue("bob")[0]
        draw(bob, 0, BOXES["bob"])
        running.lead.post("/api/settle").raise_for_status()
        assert ([source["key"] for source in ann.details(0)["sources"]], ann.marks()) == (["blank"], {})
        for key in ("rater-0", "fusion-union", "draft", "saved", "settled", "proposal-1", "output-0"):
            assert ann.get(f"/api/images/0/outlines?source={key}&by=bob").status_code == 404
            assert ann.attempt(0, "take", source="blank", structure=0, other=key).status_code == 404
        for path in ("/api/accepted.zip", "/api/progress", "/api/images/0/object?structure=0", "/manifest.csv"):
            assert ann.get(path).status_code == 404
        secret = ann.headers["authorization"].split()[1]
        for path in ("api/progress", "raters/2/api/state", "settle/api/images/0/details", "raters/9/api/state"):
            assert running.client("", secret).get(path).status_code == 401


def test_people_and_images_come_and_go_and_begun_work_keeps_its_place(start, folder, tmp_path):
    with start(12) as running:
        ann, bob, before = running.rater("ann"), running.rater("bob"), running.queue("ann")
        draw(ann, 0, BOXES["ann"])
        ann.fill(1, "blank", 0, BOXES["ann"])
        draw(bob, 0, BOXES["bob"])
        running.change("add", "<b>=cat")
        running.change("revoke", "bob")
        assert (bob.get("/api/state").status_code, running.queue("ann")[:4]) == (401, before[:4])
        write_images(tmp_path / "images", 2, first=12)
        shutil.copy(tmp_path / "images/patient-0.png", tmp_path / "images/copy.png")
        assert running.lead.post("/api/images").json() == 2
        assert {*running.queue("ann"), *running.queue("<b>=cat")} == {f"patient-{number}" for number in range(14)}
        running.change("renew", "ann")
        assert ann.get("/api/state").status_code == 401
        draw(running.rater("<b>=cat"), 0, BOXES["ann"])
        link = running.people()["ann"]["link"]
    shutil.move(tmp_path / "images", tmp_path / "moved")
    with annotating(tmp_path / "moved", folder) as running:
        assert (running.people()["ann"]["link"], running.rater("ann").details(1)["edit"]) == (link, "waiting")
    assert set(masks_of(folder)) == {(before[0], name) for name in ("ann", "bob", "<b>=cat")}


def test_a_newcomer_practises_on_what_the_lead_settled(start, folder):
    with start() as running:
        for name, box in BOXES.items():
            draw(running.rater(name), 0, box)
        running.change("add", "cat")
        assert "Settle a few" in running.lead.post("/api/people/practise", json={"name": "cat"}).json()["detail"]
        assert running.lead.post("/api/settle").json() == f"settle/?token={SECRET}"
        running.client("settle/", SECRET).accept(0, "rater-0")
        running.change("practise", "cat")
        cat, settled = running.rater("cat"), running.queue("ann")[0]
        assert (running.queue("cat")[0], running.queue("cat").count(settled)) == (settled, 1)
        assert cat.get("/api/images/0/outlines?source=settled").status_code == 404
        draw(cat, 0, BOXES["bob"])
        assert cat.details(0)["reasons"][0]["text"] == (
            "Your contour has a Dice of 0.91 with the settled one, and is 20% larger."
        )
        shown = cat.get("/api/images/0/outlines?source=settled").json()["outlines"]["settled"]
        assert np.array_equal(enclosed(shown)[0], block(*BOXES["ann"]))
        cat.accept(0, "settled")
        assert running.people()["cat"]["practice"] == "0.91 on 1 image"
        assert raterseg.load_dataset(folder).raters == ["ann", "bob"]


def test_a_full_disk_acknowledges_nothing_and_loses_nothing(start, folder):
    with start() as running:
        ann, database = running.rater("ann"), running.team.project.database
        draw(ann, 0, BOXES["ann"])
        database.run(f"PRAGMA max_page_count = {database.one('PRAGMA page_count')}")
        expected = np.zeros((48, 48), bool)
        for row in range(48):
            stroke = {"structure": 0, "shape": "lasso", "adds": True, "points": square(0, row, row + 1, row + 1)}
            if not (answer := ann.attempt(1, "strokes", source="draft" if row else "blank", **stroke)).is_success:
                break
            expected[row, : row + 1] = True
        assert "Check the free space" in answer.json()["detail"]
        database.run("PRAGMA max_page_count = 100000")
        ann.accept(1, "draft")
        assert np.array_equal(masks_of(folder)[running.queue("ann")[1], "ann"], [expected])


def test_a_kill_loses_nothing_that_was_acknowledged(tmp_path, folder):
    arguments = "annotate", write_images(tmp_path / "images", 3), "-o", folder, "--raters", "ann", "--port", 0
    with subprocess.Popen(command(*arguments), stdout=subprocess.PIPE, text=True) as server:
        try:
            address, secret = next(
                re.search(r"(http\S+)\?token=(\w+)", x) for x in server.stdout if "ann " in x
            ).groups()
            ann = httpx.Client(base_url=address, params={"token": secret}, trust_env=False, timeout=60)
            for index in range(2):
                stroke = {"source": "blank", "structure": 0, "shape": "lasso", "adds": True}
                stroke |= {
                    "points": square(*BOXES["ann"]),
                    "pixels": ann.get(f"api/images/{index}/details").json()["pixels"],
                }
                ann.post(f"api/images/{index}/strokes", json=stroke).raise_for_status()
            done = ann.get("api/images/1/details").json() | {"status": "accepted", "source": "draft"}
            ann.post("api/images/1/decision", json=done).raise_for_status()
        finally:
            server.kill()
    assert stat.S_IMODE((folder / "project.sqlite").stat().st_mode) == 0o600
    shutil.rmtree(folder / "masks")
    (folder / "manifest.csv").write_text(edited := "image,mask,my notes\n")
    with annotating(folder) as running:
        running.rater("ann").accept(0, "draft")
    assert [np.array_equal(masks, [block(*BOXES["ann"])]) for masks in masks_of(folder).values()] == [True, True]
    assert (folder / "manifest-edited.csv").read_text() == edited


def test_masks_of_an_image_that_has_changed_leave_the_data_set(start, folder, tmp_path):
    with start() as running:
        for index in range(2):
            draw(running.rater("ann"), index, BOXES["ann"])
        queue = running.queue("ann")
    save(tmp_path / f"images/{queue[0]}.png", noise(99))
    with annotating(folder) as running:
        assert running.rater("ann").marks()["0"]["status"] == "changed"
    assert (list(masks_of(folder)), len(list(folder.rglob("*.png")))) == ([(queue[1], "ann")], 2)


def test_answers_and_strokes_stand_when_the_spacing_is_corrected(start, folder, tmp_path):
    (tmp_path / "dataset.toml").write_text("spacing = 0.5")
    with start() as running:
        draw(running.rater("ann"), 0, BOXES["ann"])
        running.rater("ann").fill(1, "blank", 0, BOXES["ann"])
    (config := folder / "dataset.toml").write_text(config.read_text().replace("0.5", "0.25"))
    with annotating(folder) as running:
        ann = running.rater("ann")
        assert (ann.marks()["0"]["status"], ann.details(1)["edit"]) == ("accepted", "waiting")
        assert ann.get("/api/images/1/outlines?source=draft&chosen=draft").json()["sizes"] == {"0": "25 mm²"}


def test_the_manifest_says_where_clicks_were_used(start, folder, monkeypatch):
    use_stand_in(monkeypatch)
    with start() as running:
        draw(ann := running.rater("ann"), 0, BOXES["ann"])
        ann.act(1, "clicks", source="blank", structure=0, adds=True, points=[[2, 2], [45, 45]])
        ann.accept(1, "draft")
        rows = {row["image"].split("/")[-1]: row["clicks"] for row in read_csv(folder / "manifest.csv")}
        assert [rows[f"{name}.png"] for name in running.queue("ann")[:2]] == ["no", "yes"]


def test_a_break_is_not_counted_as_work(start, monkeypatch):
    with start() as running:
        ann, now = running.rater("ann"), [1e9]
        monkeypatch.setattr("raterseg.web.annotate.store.time", type("Clock", (), {"monotonic": lambda: now[0]}))
        for pause in (0, 20, _BREAK_SECONDS + 1, 15):
            now[0] += pause
            ann.details(0)
        draw(ann, 0, BOXES["ann"])
        assert running.people()["ann"]["seconds"] == 35


def test_volumes_keep_their_grid_and_each_structure_has_a_file(tmp_path, folder):
    image = save_nifti(tmp_path / "scans/a.nii.gz", 900 * ball().astype(np.int16) + noise(0, ball().shape))
    with annotating(image.parent, folder, raters="ann", structures="organ,core") as running:
        ann = running.rater("ann")
        ann.fill(0, "blank", 0, (2, 2, 9, 9), slice=2)
        assert "no core" in ann.question(0, "decision", status="accepted", source="draft")
        ann.accept(0, "draft")
    data = raterseg.load_dataset(folder)
    assert (data.structures.names, data.dimensions) == (("organ", "core"), 3)
    organ, core = data[0].masks.any(axis=0)
    assert (organ.any(axis=(1, 2)).sum(), core.any()) == (1, False)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ([], "is no project"),
        (["--raters", "ann,Ann"], "given twice"),
        (["--raters", "ann,"], "cannot name a rater"),
        (["--raters", "ann", "--overlap", "20"], "from 0 to 1"),
        (["--raters", "ann", "--host", "0.0.0.0"], "unencrypted"),
        (["--raters", "ann"], "broken.png"),
    ],
)
def test_a_slip_is_explained_and_leaves_no_project(cli, tmp_path, folder, flags, said):
    (write_images(tmp_path / "images", 2) / "broken.png").write_text("no picture")
    done = cli("annotate", tmp_path / "images", "-o", folder, *flags)
    assert (done.code, said in done.err, folder.exists()) == (1, True, False)


def test_a_project_serves_one_run_and_keeps_its_structures_and_its_format(cli, start, folder):
    with start():
        assert "another run" in cli("annotate", folder).err
    assert "cannot change" in cli("annotate", folder, "--structures", "cup").err
    sqlite3.connect(folder / "project.sqlite").execute("PRAGMA user_version = 2").connection.close()
    assert "Upgrade raterseg" in cli("annotate", folder).err
    (folder / "project.sqlite").write_text("not a database" * 100)
    assert "damaged" in cli("annotate", folder).err
