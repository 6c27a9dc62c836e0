"""A mapping whose values are too large to hold all at once."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class LazyMapping(Mapping[Key, Value]):
    """Each value is made when it is asked for, and not kept. `spelt` gives a key in the spelling that `keys` has."""

    def __init__(
        self, keys: Collection[Key], make: Callable[[Key], Value], spelt: Callable[[Key], Key] | None = None
    ) -> None:
        self._keys, self._make, self._spelt = keys, make, spelt

    def __contains__(self, key: Any) -> bool:
        return (self._spelt(key) if self._spelt else key) in self._keys

    def __getitem__(self, key: Key) -> Value:
        if key not in self:
            raise KeyError(key)
        return self._make(key)

    def __iter__(self) -> Iterator[Key]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)
