import numpy as np
import pytest

from raterseg.web.annotate.learner import Learner, LearnerProcess
from tests.helpers import TINY, read_csv
from tests.web.annotate.annotating import annotating, spot, write_images
from tests.web.reviewing import enclosed

pytestmark = pytest.mark.filterwarnings("ignore::raterseg.RatersegWarning")
START_IF_DUE = LearnerProcess.start_if_due


def draw_spots(running, name, indices, radius):
    client, queue = running.rater(name), running.queue(name)
    for index in indices:
        centre = np.argwhere(spot(int(queue[index].split("-")[1]))).mean(axis=0)[::-1] + 0.5
        stroke = {"shape": "brush", "adds": True, "points": [centre.tolist()], "radius": radius}
        client.act(index, "strokes", source="blank", structure=0, **stroke)
        client.accept(index, "draft")


def proposal(client, index):
    return next((source["key"] for source in client.details(index)["sources"] if source["kind"] == "proposal"), None)


def test_unshared_images_get_proposals_and_the_manifest_says_so(tmp_path):
    folder = tmp_path / "project"
    with annotating(write_images(tmp_path / "images", 16), folder, raters="ann,bob", repeats=0) as running:
        ann, queue = running.rater("ann"), running.queue("ann")
        learner = Learner(running.team.project, asked=TINY | {"steps": 60, "batch_size": 4})
        draw_spots(running, "ann", range(4), 9)
        assert not learner.step()
        draw_spots(running, "bob", range(4), 10)
        while learner.step():
            pass
        assert "Proposals come from a model" in running.lead.get("/api/progress").json()["learning"]
        keys = {index: proposal(ann, index) for index in range(4, len(queue))}
        assert [bool(key) for key in keys.values()] == [name not in running.queue("bob") for name in queue[4:]]
        first, second, *_ = (index for index, key in keys.items() if key)
        assert ann.get(f"/api/images/{first}/outlines?source={keys[second]}").status_code == 404
        shown = enclosed(ann.get(f"/api/images/{first}/outlines?source={keys[first]}").json()["outlines"][keys[first]])
        assert (shown[0] & spot(int(queue[first].split("-")[1]))).sum() > 0.6 * shown[0].sum()
        ann.accept(first, keys[first])
        ann.fill(second, keys[second], 0, (0, 0, 4, 4))
        ann.accept(second, "draft")
        assert ann.details(first)["decision"]["source"] == "model: ann"
    rows = {row["image"].split("/")[-1]: row for row in read_csv(folder / "manifest.csv") if row["rater"] == "ann"}
    assert [[rows[f"{queue[index]}.png"][key] for key in ("origin", "edited")] for index in (0, first, second)] == [
        ["", ""],
        ["model-labelled", "no"],
        ["model-labelled", "yes"],
    ]


def test_a_failed_training_is_told_and_the_process_ends_with_the_server(tmp_path):
    with annotating(write_images(tmp_path / "images", 8), tmp_path / "project", raters="ann", repeats=0) as running:
        process = running.team.learner
        draw_spots(running, "ann", range(4), 9)
        START_IF_DUE(process)
        assert process._process is None
        draw_spots(running, "ann", [4], 9)
        learner = Learner(running.team.project, asked={"method": "no-such"})
        assert (learner.step(), learner.step()) == (True, False)
        assert "failed: Unknown method" in running.lead.get("/api/progress").json()["learning"]
        START_IF_DUE(process)
        assert not process.has_ended
    assert process._process.returncode == 0
