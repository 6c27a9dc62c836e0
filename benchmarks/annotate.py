"""`raterseg annotate`, played through its routes by scripts that stand in for people.

python benchmarks/annotate.py strokes [--people 20] [--side 1024]
python benchmarks/annotate.py learning DATA --rater NAME [--images 40] [--steps N] [--proposals none]
python benchmarks/annotate.py filling DATA [--split test]

strokes   Everyone draws at once, with a stroke a second, and each asks for what their page would. The target for a
          saved stroke is 0.2 s.
learning  Copies one real rater's masks of the last structure, until the Dice is 0.9. Each click is at the centre of the
          largest error. Where there is no proposal, or it is poor, a box comes first, and counts as two clicks.
          It waits for each training, as if the person were slow. Each takes a minute or more.
filling   Draws the first, middle and last slice of each mask of 12 slices or more, and fills between them.
"""

import argparse
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
from fastapi.testclient import TestClient
from PIL import Image
from scipy import ndimage

import raterseg
from raterseg.metrics.overlap import dice
from raterseg.web.annotate.images import read_batch
from raterseg.web.annotate.learner import Learner
from raterseg.web.annotate.project import Project
from raterseg.web.annotate.team import Team
from raterseg.web.editor.shaping import fill_between
from raterseg.web.review.routes import make_app

STROKES_PER_IMAGE, IMAGES_EACH = 10, 3
GOAL, POOR, MOST_CLICKS = 0.9, 0.5, 20


def draw_on(address: str, secret: str, side: int) -> list[tuple[float, float]]:
    """For each stroke, the seconds until it is saved, and until its outline is back."""
    client = httpx.Client(base_url=f"{address}api/", headers={"Authorization": f"Bearer {secret}"}, timeout=60)
    client.get("page")
    times = []
    for index in range(IMAGES_EACH):
        image = f"images/{index}"
        details = client.get(f"{image}/details").json()
        client.get(f"{image}/picture")
        for number in range(STROKES_PER_IMAGE):
            time.sleep(random.uniform(0.5, 1.5))
            points = side / 2 + np.cumsum(np.random.default_rng().normal(0, side / 150, (60, 2)), axis=0)
            stroke = {"source": "draft" if number else "blank", "structure": 0, "shape": "brush", "adds": True}
            stroke |= {"points": points.tolist(), "radius": side / 80, "pixels": details["pixels"]}
            began = time.perf_counter()
            client.post(f"{image}/strokes", json=stroke).raise_for_status()
            saved = time.perf_counter()
            client.get("state")
            details = client.get(f"{image}/details").json()
            client.get(f"{image}/outlines?source=draft&chosen=draft").raise_for_status()
            times.append((saved - began, time.perf_counter() - began))
        client.post(f"{image}/decision", json=details | {"status": "accepted", "source": "draft"}).raise_for_status()
    return times


def strokes(people: int, side: int, scratch: Path) -> None:
    (scratch / "images").mkdir()
    for number in range(people * IMAGES_EACH):
        grain = np.random.default_rng(number).integers(0, 256, (side // 8, side // 8, 3), np.uint8)
        Image.fromarray(grain).resize((side, side)).save(scratch / f"images/{number}.jpg")
    command = [sys.executable, "-m", "raterseg", "annotate", scratch / "images", "-o", scratch / "project"]
    command += ["--raters", ",".join(f"r{n}" for n in range(people)), "--port", "0", "--proposals", "none"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, ThreadPoolExecutor(people) as pool:
        try:
            found = filter(None, (re.search(r"(http\S+/raters/\d+/)\?token=(\w+)", line) for line in server.stdout))
            links = [next(found).groups() for _ in range(people)]
            times = np.concatenate(list(pool.map(lambda link: draw_on(*link, side), links)))
        finally:
            server.terminate()
    print(f"{people} people, {len(times)} strokes on images of {side}×{side}, {os.cpu_count()} cores")
    for name, seconds in zip(("Saved", "Outlined again"), times.T, strict=True):
        print("  {}: median {:.3f} s, 95th percentile {:.3f} s".format(name, *np.percentile(seconds, [50, 95])))


def copy_mask(client: TestClient, team: Team, index: int, wanted: np.ndarray) -> tuple[int, float, float]:
    """The clicks, the Dice of the proposal (NaN without one), and the Dice at the end."""
    [desk] = team.desks.values()
    key, clicks, pixels = desk.candidates(index).start, 0, desk.candidates(index).opened.version

    def shown() -> np.ndarray:
        return desk.candidates(index).get(key).masks[0].whole()

    def click(points: list[list[float]], adds: bool) -> None:
        nonlocal key, clicks
        asked = {"source": key, "structure": 0, "adds": adds, "points": points, "pixels": pixels}
        changed = client.post(f"/api/images/{index}/clicks", json=asked).raise_for_status().json()["changed"]
        key, clicks = "draft" if changed else key, clicks + len(points)

    proposed = dice(shown(), wanted) if key != "blank" else np.nan
    if not proposed >= POOR:
        key, [(rows, columns)] = "blank", ndimage.find_objects(wanted.astype(int))
        click([[columns.start, rows.start], [columns.stop - 1, rows.stop - 1]], True)
    while dice(mask := shown(), wanted) < GOAL and clicks < MOST_CLICKS:
        missed, extra = (ndimage.distance_transform_edt(np.pad(error, 1)) for error in (wanted & ~mask, mask & ~wanted))
        depth = missed if missed.max() >= extra.max() else extra
        row, column = np.unravel_index(depth.argmax(), depth.shape)
        click([[column - 0.5, row - 0.5]], depth is missed)
    done = client.get(f"/api/images/{index}/details").json() | {"status": "accepted", "source": key}
    client.post(f"/api/images/{index}/decision", json=done).raise_for_status()
    return clicks, proposed, dice(mask, wanted)


def learning(arguments: argparse.Namespace, scratch: Path) -> None:
    data, masks = raterseg.load_dataset(arguments.data), {}
    (scratch / "images").mkdir()
    for number in np.random.default_rng(0).permutation(len(data)):
        item, case = data[number], data.cases[number]
        theirs = [mask for rater, mask in zip(item.raters, item.masks[:, -1], strict=True) if rater == arguments.rater]
        if theirs and theirs[0].any() and len(masks) < arguments.images:
            masks[str(number)] = theirs[0]
            shutil.copy(case.source, scratch / f"images/{number}{case.source.suffix}")
    if not masks:
        sys.exit(f"Choose --rater from {', '.join(data.raters)}.")
    (scratch / "project").mkdir()
    project = Project(scratch / "project", batch := read_batch(scratch / "images"), data.structures.names[-1:])
    project.change(repeats=0, proposals=arguments.proposals)
    project.add_images(batch)
    project.add_raters([arguments.rater])
    project.replan()
    team, learner = Team(project), Learner(project, asked={"steps": arguments.steps} if arguments.steps else {})
    client = TestClient(make_app(team.desks[1], "x"), "http://127.0.0.1", headers={"Authorization": "Bearer x"})
    results = []
    for index, task in enumerate(project.tasks()):
        while learner.step():
            pass
        if learner.state["error"]:
            sys.exit(learner.state["error"])
        results.append(copy_mask(client, team, index, masks[task["name"]]))
    print(f"{arguments.rater}'s {data.structures.names[-1]} on {len(results)} images, proposals: {arguments.proposals}")
    for name, part in (("The first five", results[:5]), ("The last twenty", results[5:][-20:])):
        clicks, proposed, final = np.array(part).T
        offered = f"{np.nanmean(proposed):.3f}" if np.isfinite(proposed).any() else "none"
        error = clicks.std(ddof=1) / len(part) ** 0.5
        print(
            f"  {name} ({len(part)}): {clicks.mean():.1f} ±{error:.1f} clicks (standard error); "
            f"{(final < GOAL).sum()} stopped at {MOST_CLICKS}; Dice of the proposals {offered}"
        )


def filling(location: str, split: str) -> None:
    scores = []
    for item in raterseg.load_dataset(location).subset(split):
        grid = item.image.grid
        for slices in grid.slices(item.masks[:, -1], grid.plane):
            if len(drawn := np.flatnonzero(slices.any(axis=(1, 2)))) >= 12:
                filled, three = np.zeros_like(slices), drawn[[0, len(drawn) // 2, -1]]
                filled[three] = slices[three]
                fill_between(filled, grid.slice_spacing(grid.plane)[1:])
                scores.append((dice(filled, slices), len(drawn)))
    print("{} masks: Dice {:.3f} from three slices of {:.1f} on average".format(len(scores), *np.mean(scores, axis=0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["strokes", "learning", "filling"])
    parser.add_argument("data", nargs="?")
    parser.add_argument("--people", type=int, default=20, choices=range(1, 21), metavar="1..20")
    parser.add_argument("--side", type=int, default=1024)
    parser.add_argument("--rater")
    parser.add_argument("--images", type=int, default=40)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--proposals", default="unshared", choices=["unshared", "none"])
    parser.add_argument("--split", default="test")
    arguments = parser.parse_args()
    if arguments.what != "strokes" and not arguments.data:
        parser.error(f"{arguments.what} needs DATA")
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.what == "strokes":
            strokes(arguments.people, arguments.side, Path(scratch))
        elif arguments.what == "learning":
            learning(arguments, Path(scratch))
        else:
            filling(arguments.data, arguments.split)


if __name__ == "__main__":
    main()
