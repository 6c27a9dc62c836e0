"""Who is acting, and asking them before their action costs anyone's work."""

from collections.abc import Sequence
from dataclasses import dataclass


class Question(Exception):
    """Nothing was done. The page puts it to the person, and may send the request again as confirmed."""

    def __init__(self, title: str, costs: Sequence[str], button: str) -> None:
        self.content = {"title": title, "text": " ".join(costs), "confirm": button}


@dataclass(frozen=True)
class Person:
    name: str = ""
    browser: str = ""
    """A random mark, which tells apart those who draw before they have given a name."""

    def is_same(self, other: "Person") -> bool:
        """Work from before authors were recorded is anyone's."""
        return self.name == other.name if other.name else other.browser in ("", self.browser)

    def whose(self, author: "Person") -> str:
        return "Your" if self.is_same(author) else f"{author.name or 'Someone else'}'s"


@dataclass(frozen=True)
class Action:
    by: Person
    asks: bool = False
    """Whether the person has yet to confirm what it may cost."""

    def confirm(self, title: str, costs: Sequence[str], button: str) -> None:
        if self.asks and costs:
            raise Question(title, costs, button)
