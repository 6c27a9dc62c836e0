"""Going through the disputed objects."""

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy import ndimage

import raterseg
from raterseg.core.crops import Crop
from raterseg.data.decisions.verdicts import with_decisions
from raterseg.web.editor.objects import ObjectEdit
from tests.helpers import disc, write_study
from tests.web.reviewing import client_of, in_thread, ready, saved, sign_in, tab

pytestmark = pytest.mark.filterwarnings("ignore::raterseg.RatersegWarning")
SHARED, LONE, LEFT, RIGHT = (
    disc(5, (40, 8)),
    disc(4, (8, 38)),
    disc(7, (24, 18)),
    disc(7, (24, 29)) & ~disc(7, (24, 18)),
)


def numbered(*masks):
    return sum(np.uint8(number) * mask for number, mask in enumerate(masks, start=1))


@pytest.fixture
def study(tmp_path):
    """Ann alone marks one object, and sees two where bob sees one."""
    masks = {"ann": numbered(SHARED, LONE, LEFT, RIGHT), "bob": numbered(LEFT | RIGHT, SHARED)}
    return write_study(tmp_path / "study", [masks], "[masks]\ninstances = true\n")


def count(mask):
    return ndimage.label(mask)[1]


@pytest.mark.parametrize(
    ("source", "place", "tool", "objects"),
    [("rater-1", 0, "keep", 3), ("rater-0", 0, "drop", 3), ("rater-1", 1, "split", 3), ("rater-0", 1, "merge", 3)],
)
def test_each_tool_changes_its_object_and_no_other(study, tmp_path, source, place, tool, objects):
    with client_of(study, tmp_path / "review") as client:
        found = client.get(f"/api/images/0/object?structure=0&place={place}").json()
        said = ["Marked by ann. Missed by bob.", "Marked by ann. Part of a larger one for bob."]
        assert (found["count"], found["text"]) == (2, said[place])
        client.act(0, "object", source=source, structure=0, tool=tool, mark=found["mark"])
        client.accept(0, "draft")
    [mask] = saved(study, tmp_path / "review")
    assert (count(mask), mask[SHARED].all(), mask[LONE].any()) == (objects, True, tool in ("keep", "merge"))
    assert mask[LEFT | RIGHT].mean() > 0.95


@pytest.mark.parametrize("source", ["rater-0", "fusion-union"])
def test_touching_objects_stay_apart_when_they_are_accepted(tmp_path, source):
    masks = dict.fromkeys(("ann", "bob"), numbered(LEFT, RIGHT))
    study = write_study(tmp_path / "study", [masks], "[masks]\ninstances = true\n")
    with client_of(study, tmp_path / "review") as client:
        client.accept(0, source)
    assert with_decisions(raterseg.load_dataset(study), tmp_path / "review")[0].objects.max() == 2


@pytest.mark.parametrize(("tool", "mask", "objects"), [("split", LEFT | RIGHT, 2), ("merge", LEFT | LONE | SHARED, 2)])
@pytest.mark.parametrize("depth", [None, 5])
def test_where_no_rater_shows_how_the_shapes_do(tool, mask, objects, depth):
    mask, outline = (each if depth is None else np.stack([each] * 3 * depth) for each in (mask, LEFT))
    edit = ObjectEdit(tool, Crop.of(outline), [Crop.of(ndimage.label(mask)[0])])
    assert count(edit(Crop.of(mask))[0].whole()) == objects


def test_the_page_leads_through_them(browser, study, tmp_path):
    with in_thread(study, tmp_path / "review", opens_on="bob") as address, tab(browser) as page:
        sign_in(page, "Ada")
        page.goto(address)
        ready(page)
        page.keyboard.press("j")
        expect(page.locator("#object-text")).to_have_text("Marked by ann. Missed by bob.")
        for key in "qya":
            page.keyboard.press(key)
        expect(page.locator("#download")).to_contain_text("(1)")
    assert count(saved(study, tmp_path / "review")[0]) == 4
