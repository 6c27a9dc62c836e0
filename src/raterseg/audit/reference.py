"""Whom the raters are scored against, if not each other."""

from collections.abc import Sequence
from dataclasses import dataclass

from raterseg.core.errors import RatersegError, argument, unknown
from raterseg.data.dataset import Dataset
from raterseg.data.outputs import CONSENSUS


@dataclass(frozen=True)
class Reference:
    """Trusted raters, or the consensus. It is false if there is neither."""

    raters: tuple[str, ...] = ()
    numbers: tuple[int, ...] = ()
    """Of those among the data set's raters."""
    is_consensus: bool = False

    @classmethod
    def of(cls, data: Dataset, given: str | Sequence[str] | None) -> "Reference":
        """Names come one at a time or with commas between. A rater who is called consensus is that rater."""
        known, asked = data.raters, [given] if isinstance(given, str) else given or ()
        names = [part for name in asked for part in ([name] if name in known else map(str.strip, name.split(",")))]
        if CONSENSUS in names and CONSENSUS not in known:
            if len(set(names)) > 1:
                raise RatersegError(f"{argument('reference')} is either {CONSENSUS} or trusted raters. Choose one.")
            return cls(is_consensus=True)
        for name in names:
            if name not in known:
                raise unknown("reference rater", name, list(dict.fromkeys([*known, CONSENSUS])))
        raters = tuple(name for name in known if name in names)
        if len(raters) > 1 and all(mask.rater in raters for mask in data.annotations):
            fix = f"Name fewer, or use {argument('reference', CONSENSUS)}."
            raise RatersegError(f"{argument('reference')} names every rater, which leaves nobody to score. {fix}")
        return cls(raters, tuple(map(known.index, raters)))

    def __bool__(self) -> bool:
        return self.is_consensus or bool(self.raters)

    def __str__(self) -> str:
        if len(self.raters) > 1:
            return f"{', '.join(self.raters[:-1])} and {self.raters[-1]}"
        return "the consensus" if self.is_consensus else "".join(self.raters)

    @property
    def given(self) -> str | tuple[str, ...] | None:
        """As `of` takes it."""
        if len(self.raters) > 1:
            return self.raters
        return CONSENSUS if self.is_consensus else next(iter(self.raters), None)
