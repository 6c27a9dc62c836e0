"""The view "Find my style": its questions, the picks, and the styles that are saved from them."""

import shlex
import shutil
from dataclasses import asdict, replace
from typing import Any

from raterseg.core.errors import RatersegError
from raterseg.core.names import folded, safe_names
from raterseg.web.editor.people import Person
from raterseg.web.review.choices import Answering, Answers, Store
from raterseg.web.review.images import Images
from raterseg.web.review.predictor import ReviewedModel
from raterseg.web.review.preference import make_pick, preference
from raterseg.web.review.ranking import Rank

_QUESTIONS = 5
_RANKED_BEFORE_ASKING = 40
_UNDOABLE = 30


class Styles:
    """One person's. The saved styles are everyone's."""

    def __init__(self, model: ReviewedModel, images: Images, store: Store, person: Person) -> None:
        self._model, self._images, self._store = model, images, store
        self._keys = [person.name] * bool(person.name) + [f"browser {person.browser}"] * bool(person.browser) + [""]
        """Answers that were given without a name go to the person who carries on with them."""
        self._models = store.folder.absolute() / "models"

    @property
    def _answers(self) -> Answering:
        everyone = self._store.choices.answers
        return next((everyone[key] for key in self._keys if key in everyone), Answering())

    def ask(self, ranks: list[Rank], more: bool) -> None:
        """Choose the images on which the variants differ most, once enough are ranked."""
        with self._store.changing:
            asked = self._questions()
            if (asked and not more) or len(ranks) < min(_RANKED_BEFORE_ASKING, len(self._images.names)):
                return
            # Where the consensus finds nothing, variants differ on whether there is anything, not on how to draw it.
            ranks = sorted(ranks, key=lambda rank: (rank.is_unfamiliar, rank.is_empty, -(rank.score or 0), rank.index))
            names = [self._images.names[rank.index] for rank in ranks if rank.score is not None]
            questions = (*asked, *[name for name in names if name not in asked][:_QUESTIONS])
            (self._step if asked else self._keep)(questions=questions)

    def pick(self, index: int, output: int) -> None:
        name, model = self._images.names[index], self._model
        if name not in self._answers.questions or not output or model.names[output] not in model.offered:
            raise RatersegError("That contour was not on offer. Reload the page.")
        outputs = {variant: model.variants.index(variant) for variant in model.offered}
        pick = make_pick(name, model.names[output], self._images.open(index).predicted, outputs)
        with self._store.changing:
            self._step(picks=(*(other for other in self._answers.picks if other.image != name), pick))

    def start_again(self) -> None:
        self._step(picks=())

    def go_back(self) -> None:
        """Undo the last pick, "More images" or "Start again". Before the steps that are kept, picks go one by one."""
        with self._store.changing:
            answers = self._answers
            *earlier, last = answers.earlier or [Answers(answers.questions, answers.picks[:-1])]
            self._keep(questions=last.questions, picks=last.picks, earlier=tuple(earlier))

    def save(self, name: str, replacing: bool) -> None:
        with self._store.changing:
            choices = self._store.choices
            if not (preferred := preference(self._answers.picks)):
                raise RatersegError("Pick some contours first.")
            same = [other for other in choices.saved if folded(other) == folded(name)]
            if same and not replacing:
                raise RatersegError(f"A style called '{name}' is already saved. Choose another name.")
            folder = safe_names([name], [path.name for path in self._models.glob("*")])[name]
            self._model.save_as(self._models / folder, name, preferred.variant)
            self._keep_saved(same, {name: preferred.variant}, {name: folder})
            if same:  # it takes the old one's place, which scripts may name
                (self._models / folder).rename(self._models / choices.folders[same[0]])
                self._store.keep(folders=self._store.choices.folders | {name: choices.folders[same[0]]})

    def delete(self, name: str) -> None:
        with self._store.changing:
            if name not in self._store.choices.saved:
                raise RatersegError(f"No style called '{name}' is saved.")
            self._keep_saved([name], {}, {})

    def state(self) -> dict[str, Any]:
        choices, picks, number = self._store.choices, self._answers.picks, self._model.variants.index
        picked, preferred = {pick.image: number(pick.variant) for pick in picks}, preference(picks)
        return {
            "questions": [
                {"index": self._images.indices[name], "picked": picked.get(name)} for name in self._questions()
            ],
            "picks": len(picks),
            "preference": preferred and asdict(preferred),
            "saved": [
                {"name": name, "output": number(variant), "command": self._command(name, choices.folders[name])}
                for name, variant in choices.saved.items()
            ],
        }

    @property
    def can_undo(self) -> bool:
        return bool(self._answers.earlier or self._answers.picks)

    def _step(self, **changes: Any) -> None:
        with self._store.changing:
            answers = self._answers
            if replace(answers, **changes) != answers:
                earlier = (*answers.earlier, Answers(answers.questions, answers.picks))
                self._keep(earlier=earlier[-_UNDOABLE:], **changes)

    def _keep(self, **changes: Any) -> None:
        everyone = dict(self._store.choices.answers)
        everyone.pop(next((key for key in self._keys if key in everyone), ""), None)
        self._store.keep(answers=everyone | {self._keys[0]: replace(self._answers, **changes)})

    def _keep_saved(self, gone: list[str], saved: dict[str, str], folders: dict[str, str]) -> None:
        choices = self._store.choices
        kept = [name for name in choices.saved if name not in gone]
        self._store.keep(
            saved={name: choices.saved[name] for name in kept} | saved,
            folders={name: choices.folders[name] for name in kept} | folders,
        )
        for name in gone:
            shutil.rmtree(self._models / choices.folders[name], ignore_errors=True)

    def _questions(self) -> list[str]:
        """An image that can no longer be read is passed over, or there would be no way past it."""
        indices, questions = self._images.indices, self._answers.questions
        return [name for name in questions if name in indices and not self._images.has_failed(indices[name])]

    def _command(self, name: str, folder: str) -> str:
        words = ["raterseg", "predict", str(self._models / folder), "IMAGES", "-o", "masks", "--as", name]
        return shlex.join(words + ["--spread", str(self._model.spread)] * (self._model.spread != 1))
