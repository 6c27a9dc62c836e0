"""One review: a model, some images, and a folder in which each choice is saved before it counts."""

import shlex
import threading
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from raterseg.errors import RatersegError, argument
from raterseg.io.names import safe_names
from raterseg.io.output import check_output_folder, remove_leftovers
from raterseg.io.resuming import check_same_run
from raterseg.model.model import Model
from raterseg.review.choices import CHOICES_NAME, Choices, Verdict
from raterseg.review.images import Images
from raterseg.review.preference import make_pick, offered_variants, preference

_QUESTIONS = 5
_RANKED_BEFORE_ASKING = 40


class Session:
    def __init__(self, model: Model, location: Path, folder: Path) -> None:
        self.model, self.folder, self.images = model, folder, Images(model, location)
        self.offered = offered_variants(model.card)
        self._indices = {name: index for index, name in enumerate(self.images.names)}
        self._changing, self._owner = threading.RLock(), FileLock(folder / ".lock", thread_local=False)
        self.choices = now = Choices(model.fingerprint, model.spread, str(location.resolve()))
        if not (folder / CHOICES_NAME).is_file():
            remove_leftovers(folder)
            check_output_folder(folder)
            now.write(folder)
        self.choices = Choices.read(folder, [*self.images.names, *model.variants, now.images])
        before, after = ({argument("spread"): x.spread, "the images' folder": x.images} for x in (self.choices, now))
        changes = ["it was another model"] * (self.choices.model != now.model)
        heading = f"{folder}: holds the choices of another review."
        check_same_run(heading, before, after, changes, "Give another folder with -o.")

    def __enter__(self) -> "Session":
        try:
            self._owner.acquire(blocking=False)
        except Timeout as error:
            raise RatersegError(f"{self.folder}: another review is using it. Stop that one, or give -o.") from error
        self.images.start(self.folder / "ranking.jsonl")
        return self

    def __exit__(self, *exception: object) -> None:
        self.images.close()
        self._owner.release()

    def decide(self, index: int, status: Literal["accepted", "flagged"] | None, variant: str | None) -> None:
        name = self.images.names[index]
        pixels = self.images.open(index).image.digest if status == "accepted" else ""
        with self._changing:
            others = {image: verdict for image, verdict in self.choices.verdicts.items() if image != name}
            self._keep(verdicts=others | ({name: Verdict(status, variant, pixels)} if status else {}))

    def ask(self, more: bool) -> None:
        """Choose the images on which the variants differ most, once enough are ranked."""
        with self._changing:
            ranks, asked = list(self.images.ranks), self._questions()
            if (asked and not more) or len(ranks) < min(_RANKED_BEFORE_ASKING, len(self.images.names)):
                return
            # Where the consensus finds nothing, variants differ on whether there is anything, not on how to draw it.
            ranks.sort(key=lambda rank: (rank.is_empty, -(rank.disagreement or 0), rank.index))
            names = [self.images.names[rank.index] for rank in ranks if rank.disagreement is not None]
            self._keep(questions=(*asked, *[name for name in names if name not in asked][:_QUESTIONS]))

    def pick(self, index: int, variant: str) -> None:
        name = self.images.names[index]
        if name not in self.choices.questions or variant not in self.offered:
            raise RatersegError("That contour was not on offer. Reload the page.")
        pick = make_pick(name, variant, self.images.open(index).prediction, self.offered)
        with self._changing:
            self._keep(picks=(*(own for own in self.choices.picks if own.image != name), pick))

    def undo(self) -> None:
        with self._changing:
            self._keep(picks=self.choices.picks[:-1])

    def start_again(self) -> None:
        with self._changing:
            self._keep(picks=())

    def save_style(self, name: str) -> None:
        with self._changing:
            if not (preferred := preference(self.choices.picks)):
                raise RatersegError("Pick some contours first.")
            model = self.model.with_personal_style(name, preferred.variant)
            if self._model_folder(name).exists():
                raise RatersegError(f"A style called '{name}' is already saved. Choose another name.")
            model.save(self._model_folder(name))
            self._keep(saved=self.choices.saved | {name: preferred.variant})

    def verdicts(self) -> dict[int, dict[str, Any]]:
        return {
            self._indices[name]: {"status": verdict.status, "output": self.output_number(verdict.variant)}
            for name, verdict in self.choices.verdicts.items()
            if name in self._indices
        }

    def style(self) -> dict[str, Any]:
        choices, preferred = self.choices, preference(self.choices.picks)
        picked = {pick.image: self.output_number(pick.variant) for pick in choices.picks}
        return {
            "questions": [{"index": self._indices[name], "picked": picked.get(name)} for name in self._questions()],
            "picks": len(choices.picks),
            "preference": preferred and asdict(preferred),
            "saved": [
                {"name": name, "output": self.output_number(variant), "command": self._command(name)}
                for name, variant in choices.saved.items()
            ],
        }

    def output_number(self, variant: str | None) -> int:
        return (None, *self.model.variants).index(variant)

    def _questions(self) -> list[str]:
        return [name for name in self.choices.questions if name in self._indices]

    def _model_folder(self, name: str) -> Path:
        return self.folder.absolute() / "models" / safe_names([name])[name]

    def _command(self, name: str) -> str:
        words = ["raterseg", "predict", str(self._model_folder(name)), "IMAGES", "-o", "masks", "--as", name]
        return shlex.join(words + ["--spread", str(self.model.spread)] * (self.model.spread != 1))

    def _keep(self, **changes: Any) -> None:
        changed = replace(self.choices, **changes)
        changed.write(self.folder)
        self.choices = changed
