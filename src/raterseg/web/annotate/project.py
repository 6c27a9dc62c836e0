"""A project: its settings, people and images, and each person's queue."""

import secrets
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from raterseg.core.errors import RatersegError, counted, some, unknown, warn
from raterseg.core.image import Image
from raterseg.core.names import composed, folded, safe_names
from raterseg.core.sources import UnreadableError, files_of
from raterseg.data.config import CONFIG_NAME, DatasetConfig, read_config, write_config
from raterseg.data.decisions.verdicts import REVIEW_NAME, Verdict, read_decisions
from raterseg.data.manifest import path_text
from raterseg.data.masks.settled import SettledMasks
from raterseg.data.outputs import RESERVED, with_written_labels
from raterseg.data.structures import Structures
from raterseg.io.channel_files import ImageFiles
from raterseg.storage.results import mark_as_results
from raterseg.storage.stored import StoredFormat
from raterseg.web.annotate.database import REVIEW_FOLDER, Database
from raterseg.web.annotate.images import Batch, read_batch, read_image, restored_files, stamp_of, stored_files
from raterseg.web.annotate.plan import Turn, plan_queues

VERDICT = StoredFormat(Verdict)
_LONGEST_NAME = 60
_IN_SIGHT = 2
"""A new plan leaves this many images after a person's last one in place, as their page may be showing them."""
_PRACTICE_IMAGES = 5
_TASKS = """
SELECT tasks.*, images.name, images.pixels, images.files, images."group", images.split, raters.name AS author,
    raters.folder, raters.secret IS NOT NULL AS is_active, verdict, answers.files AS masks, has_clicks,
    EXISTS (SELECT 1 FROM steps WHERE task = tasks.id)
        OR EXISTS (SELECT 1 FROM answers WHERE task = tasks.id) AS is_begun,
    (SELECT count(*) FROM tasks AS other WHERE other.image = tasks.image AND other.kind != 'practice') AS turns
FROM tasks JOIN images ON images.id = image JOIN raters ON raters.id = rater LEFT JOIN answers ON answers.id = answer
"""


@dataclass(frozen=True)
class Settings:
    structures: tuple[str, ...]
    dimensions: int
    overlap: float = 0.2
    repeats: float = 0.05
    proposals: Literal["unshared", "all", "none"] = "unshared"
    guidelines: str = ""
    sources: tuple[str, ...] = ()
    """The folders and manifests that the images came from."""


_SETTINGS = StoredFormat(Settings)


class Project:
    def __init__(self, folder: Path, first: Batch | None = None, structures: Sequence[str] = ()) -> None:
        """Open it or, given its `first` images, begin it."""
        self.folder, self.database = folder, Database(folder)
        if first and not self.database.setting("project"):
            about = {key: getattr(first.config, key) for key in ("spacing", "channels", "modality", "apply_exif")}
            # What the loader would otherwise have to guess from the masks.
            config = DatasetConfig(invert=False, fill=False, pieces=False, complete=True, allow_conflicts=True, **about)
            mark_as_results(folder)
            write_config(folder / CONFIG_NAME, with_written_labels(config, Structures(tuple(structures))))
            self.database.set("project", _SETTINGS.document(Settings(tuple(structures), first.dimensions)))
        self.settings = _SETTINGS.parse(self.database.setting("project") or {}, self.database.file)
        self.structures, self.config = Structures(self.settings.structures), read_config(folder / CONFIG_NAME)

    def change(self, **settings: Any) -> None:
        self.database.set("project", _SETTINGS.document(changed := replace(self.settings, **settings)))
        self.settings = changed

    def raters(self) -> list[sqlite3.Row]:
        return self.database.rows("SELECT * FROM raters ORDER BY id")

    def rater(self, name: str) -> sqlite3.Row:
        raters = {folded(rater["name"]): rater for rater in self.raters()}
        if folded(name) not in raters:
            raise unknown("rater", name, [rater["name"] for rater in raters.values()])
        return raters[folded(name)]

    def tasks(self, rater: int | None = None) -> list[sqlite3.Row]:
        """In the order of each queue, each with its image, its rater and its answer."""
        return self.database.rows(f"{_TASKS} WHERE ?1 IS NULL OR rater = ?1 ORDER BY tasks.id", rater)

    def verdict(self, task: sqlite3.Row) -> Verdict | None:
        return self.database.parsed(VERDICT, task["verdict"]) if task["verdict"] else None

    def files(self, image: sqlite3.Row) -> ImageFiles:
        return restored_files(image["files"], self.folder)

    def read(self, image: sqlite3.Row) -> Image:
        return read_image(self.files(image), self.settings.dimensions, self.config)

    def gets_proposal(self, task: sqlite3.Row) -> bool:
        """A proposal makes people agree with each other and with themselves, and a test mask with the model."""
        is_alone = task["turns"] == 1 and task["split"] != "test"
        return (
            task["kind"] != "practice" and {"unshared": is_alone, "all": True, "none": False}[self.settings.proposals]
        )

    def add_raters(self, names: Iterable[str]) -> bool:
        """One who was revoked comes back with a new link. Gives whether the team has changed."""
        count = self._team_size()
        for name in checked_names(names, "rater"):
            known = {folded(rater["name"]): rater for rater in self.raters()}
            if folded(name) not in known:
                folder = safe_names([name], [rater["folder"] for rater in known.values()])[name]
                self.database.run("INSERT INTO raters (name, folder) VALUES (?, ?)", name, folder)
            if not self.rater(name)["secret"]:
                self.renew_link(name)
        return self._team_size() != count

    def renew_link(self, name: str) -> None:
        self.database.run("UPDATE raters SET secret = ? WHERE id = ?", secrets.token_hex(16), self.rater(name)["id"])

    def revoke(self, name: str) -> None:
        self.database.run("UPDATE raters SET secret = NULL WHERE id = ?", self.rater(name)["id"])

    def find_new(self, location: Path, skip_bad: bool = False, verbose: bool = False) -> Batch:
        known = {files_of(self.files(image))[0].resolve() for image in self._images()}
        like = self.settings.dimensions, self.config
        return read_batch(location, like=like, known=known, skip_bad=skip_bad, verbose=verbose)

    def add_images(self, batch: Batch) -> int:
        """An image that has moved is found again. Gives how many are new."""
        known = {image["pixels"]: image for image in self._images()}
        taken, copies, added = {folded(image["name"]) for image in self._images()}, [], 0
        for number in np.random.default_rng(0).permutation(len(batch.images)):  # so that the shared ones are a sample
            found = batch.images[number]
            place = stored_files(found.files, self.folder), stamp_of(found.files)
            if (same := known.get(found.pixels)) and files_of(self.files(same))[0].exists():
                copies.append(f"{found.name} of {same['name']}")
            elif same:
                self.database.run("UPDATE images SET files = ?, stamp = ? WHERE id = ?", *place, same["id"])
            else:
                names = (found.name + f"-{count}" * (count > 1) for count in range(1, len(taken) + 2))
                taken.add(folded(name := next(name for name in names if folded(name) not in taken)))
                about = name, found.pixels, *place, found.group, found.split
                statement = 'INSERT INTO images (name, pixels, files, stamp, "group", split) VALUES (?, ?, ?, ?, ?, ?)'
                [known[found.pixels]] = self.database.rows(f"{statement} RETURNING *", *about)
                added += 1
        if copies:
            warn(f"Left out {counted(len(copies), 'image')} that the project already has: copies are {some(copies)}.")
        source = path_text(batch.location.resolve(), self.folder)
        self.change(sources=tuple(dict.fromkeys([*self.settings.sources, source])))
        return added

    def check_images(self) -> None:
        """Masks on an image whose pixels have changed leave the data set, and their raters are asked again."""
        missing, changed = [], []
        for image in self._images():
            if (stamp := stamp_of(self.files(image))) != image["stamp"]:
                try:
                    pixels = self.read(image).digest
                except UnreadableError:
                    missing.append(image["name"])
                    continue
                changed += [image["name"]] * (pixels != image["pixels"])
                self.database.run("UPDATE images SET pixels = ?, stamp = ? WHERE id = ?", pixels, stamp, image["id"])
        if missing:
            fix = f"If they have moved, run `raterseg annotate NEW-PLACE -o {self.folder}`."
            warn(f"{counted(len(missing), 'image')} ({some(missing)}) can no longer be read. {fix}")
        if changed:
            warn(f"The files of {counted(len(changed), 'image')} ({some(changed)}) have changed, and are drawn again.")

    def replan(self, practice: tuple[int, dict[int, str]] | None = None) -> None:
        """Deal out all that nobody has begun. `practice` gives a rater some images first, with their settled masks."""
        with self.database.transaction():
            fixed = self._clear_the_rest()
            for image, settled in practice[1].items() if practice else ():
                assert practice
                self._add_task(practice[0], image, "practice", settled)
                fixed[practice[0]].append(Turn(image - 1, "practice"))
            active = [rater["id"] for rater in self.raters() if rater["secret"]]
            count, settings = self.database.one("SELECT count(*) FROM images"), self.settings
            for rater, turns in plan_queues(count, fixed, active, settings.overlap, settings.repeats).items():
                for turn in turns:
                    self._add_task(rater, turn.image + 1, turn.kind, None)

    def practice_for(self, name: str) -> tuple[int, dict[int, str]]:
        """Settled images that the rater has not come to, and now never will. The least shared are spent first."""
        rater, folder = self.rater(name)["id"], self.folder / REVIEW_FOLDER
        verdicts = read_decisions(folder).verdicts.values() if (folder / REVIEW_NAME).is_file() else ()
        settled = {verdict.pixels: verdict.masks for verdict in verdicts if verdict.masks}
        theirs = {task["image"] for task in _fixed(self.tasks(rater))}
        tasks = sorted(self.tasks(), key=lambda task: task["turns"])
        found = {task["image"]: task["pixels"] for task in tasks if task["pixels"] in settled}
        chosen = {image: settled[pixels] for image, pixels in found.items() if image not in theirs}
        if not chosen:
            raise RatersegError(f"There is no settled image that {name} has not seen. Settle a few conflicts first.")
        chosen = dict(list(chosen.items())[:_PRACTICE_IMAGES])
        for checksum in chosen.values():
            self.database.add_masks(SettledMasks.read(folder, checksum))
        return rater, chosen

    def _clear_the_rest(self) -> dict[int, list[Turn]]:
        """Gives the turns that stay. Of a revoked rater's, only those that were answered count."""
        queues, fixed = defaultdict(list), defaultdict(list)
        for task in self.tasks():
            queues[task["rater"]].append(task)
        for rater, tasks in queues.items():
            is_active = tasks[0]["is_active"]
            kept = _fixed(tasks) if is_active else [task for task in tasks if task["is_begun"]]
            for task_id in {task["id"] for task in tasks} - {task["id"] for task in kept}:
                self.database.run("DELETE FROM tasks WHERE id = ?", task_id)
            fixed[rater] = [
                Turn(t["image"] - 1, t["kind"], bool(t["answer"])) for t in kept if is_active or t["answer"]
            ]
        return fixed

    def _add_task(self, rater: int, image: int, kind: str, settled: str | None) -> None:
        self.database.run(
            "INSERT INTO tasks (rater, image, kind, settled) VALUES (?, ?, ?, ?)", rater, image, kind, settled
        )

    def _images(self) -> list[sqlite3.Row]:
        return self.database.rows("SELECT * FROM images ORDER BY id")

    def _team_size(self) -> int:
        return self.database.one("SELECT count(secret) FROM raters")


def _fixed(queue: list[sqlite3.Row]) -> list[sqlite3.Row]:
    ends = [
        place + 1 + _IN_SIGHT * task["is_begun"]
        for place, task in enumerate(queue)
        if task["is_begun"] or task["settled"]
    ]
    return queue[: max(ends, default=0)]


def checked_names(names: Iterable[str], kind: Literal["rater", "structure"]) -> list[str]:
    checked = [composed(name).strip() for name in names]
    for place, name in enumerate(checked):
        if not name or len(name) > _LONGEST_NAME or not name.isprintable():
            raise RatersegError(
                f"{name!r} cannot name a {kind}. Give some text, of at most {_LONGEST_NAME} characters."
            )
        if folded(name) in map(folded, checked[:place]):
            raise RatersegError(f"The {kind} '{name}' is given twice. Give each a name of its own.")
        if kind == "rater" and folded(name) in RESERVED:
            raise RatersegError(f"'{name}' is the name of one of a model's outputs. Give the rater another.")
    return checked
