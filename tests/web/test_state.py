"""Two people act at random through the routes, beside a plain model of what the image's state should be."""

import random

import numpy as np
import pytest

from tests.helpers import disc
from tests.web.reviewing import client_of, enclosed, saved, square, write_eyes

pytestmark = pytest.mark.filterwarnings("ignore::raterseg.RatersegWarning")
DRAWN = {
    f"rater-{n}": np.array([disc(outer), disc(inner)]) for n, (outer, inner) in enumerate([(13, 5), (14, 6), (16, 8)])
}


class Expected:
    """The draft's history is a list of its masks, each with whether they are edited."""

    def __init__(self):
        self.history, self.done, self.status, self.accepted, self.by = [], 0, None, None, None

    @property
    def draft(self):
        return self.history[self.done - 1] if self.done else None

    @property
    def is_waiting(self):
        if not (self.draft and self.accepted):
            return bool(self.draft and self.draft[1])
        return (self.draft[1] or self.accepted[1]) and not np.array_equal(self.draft[0], self.accepted[0])

    def contour(self, key):
        return {"draft": self.draft, "saved": self.accepted}.get(key) or (DRAWN[key], False)

    def push(self, draft):
        self.history[self.done :] = [draft]
        self.done += 1

    def discard(self):
        if self.draft or (self.accepted and self.accepted[1]):
            self.push(self.accepted if self.accepted and self.accepted[1] else None)

    def fill(self, key, structure, box, adds):
        masks = self.contour(key)[0].copy()
        touched = slice(0, structure + 1) if adds else slice(structure, 2)  # the cup stays in the disc
        masks[touched, box[1] : box[3], box[0] : box[2]] = adds
        if not np.array_equal(masks, self.contour(key)[0]):
            if key != "draft":
                self.push(self.contour(key))
            self.push((masks, True))


@pytest.mark.parametrize("seed", range(2))
def test_what_is_saved_is_what_was_shown_and_nothing_goes_unasked(tmp_path, seed):
    study, rng, expected = write_eyes(tmp_path / "study", 2), random.Random(seed), Expected()
    with client_of(study, tmp_path / "review") as client:
        for _ in range(40):
            by, details = rng.choice(["Ada", "Ada", "Bo"]), client.details(0)
            keys = [source["key"] for source in details["sources"] if source["kind"] in ("draft", "saved", "rater")]
            key = rng.choice([*keys, *[details["chosen"] or keys[0]] * 3])
            shown = enclosed(client.get(f"/api/images/0/outlines?source={key}").json()["outlines"][key])
            assert np.array_equal(shown, expected.contour(key)[0])
            kind = rng.choice(["fill"] * 4 + ["accepted"] * 3 + ["undo", "undo", "redo", "flagged", None, "discard"])
            left, top, structure, adds = rng.randrange(36), rng.randrange(36), rng.randrange(2), rng.random() < 0.6
            box, is_decision = (left, top, left + 12, top + 12), kind in ("accepted", "flagged", None)
            route = "decision" if is_decision else "strokes" if kind == "fill" else kind
            body = {"status": kind, "source": key, "structure": structure, "shape": "lasso", "adds": adds, "by": by}
            answer = client.attempt(0, route, asks=True, points=square(*box), **body)
            drops_edit = expected.is_waiting and key != "draft" and kind in ("accepted", "fill")
            if drops_edit or (is_decision and expected.by not in (None, by)):
                assert answer.status_code == 428
            if answer.status_code == 428:
                assert client.details(0) == details
                answer = client.attempt(0, route, points=square(*box), **body)
            answer.raise_for_status()

            if is_decision and rng.random() < 0.2:
                was_drafted = client.details(0)["draft"]["revision"] > details["draft"]["revision"]
                client.act(0, "decision/undo", revision=answer.json(), by=by)
                expected.history[expected.done :] = [None] if was_drafted else expected.history[expected.done :]
                if was_drafted and key == "saved" and expected.accepted[1]:
                    expected.history[-1] = expected.accepted
            elif is_decision:
                was_waiting, accepted = expected.is_waiting, expected.contour(key) if kind == "accepted" else None
                expected.status, expected.accepted, expected.by = kind, accepted, kind and by
                if accepted and expected.draft and key != "draft" and (key != "saved" or was_waiting):
                    expected.discard()
            elif kind == "fill":
                expected.fill(key, structure, box, adds)
            elif kind == "discard":
                expected.discard()
            elif expected.done > 1 if kind == "undo" else expected.done < len(expected.history):
                expected.done += -1 if kind == "undo" else 1

            mark, details = client.marks().get("0", {}), client.details(0)
            assert (mark.get("status"), bool(mark.get("unaccepted"))) == (expected.status, expected.is_waiting)
            assert (details["edit"] == "waiting") == expected.is_waiting
            if expected.accepted or expected.is_waiting:
                opens_on = expected.draft if expected.is_waiting else expected.accepted
                assert np.array_equal(expected.contour(details["chosen"])[0], opens_on[0])
            if kind == "accepted" and expected.accepted:
                assert np.array_equal(saved(study, tmp_path / "review"), expected.accepted[0])
                assert mark["edited"] == expected.accepted[1]
