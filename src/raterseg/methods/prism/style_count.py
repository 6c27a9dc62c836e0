"""How many styles held-out masks support."""

from collections.abc import Mapping

_PRICE = 0.25
_NEGLIGIBLE = 0.01


def priced_error(styles: int, error: float) -> float:
    """Any further style lowers the error a little, so twice as many have to lower it by 16%."""
    return (error + _NEGLIGIBLE) * styles**_PRICE


def best_count(errors: Mapping[int, float], margin: float) -> int:
    """The fewest styles whose priced error exceeds the lowest by no more than this share."""
    priced = {styles: priced_error(styles, error) for styles, error in errors.items()}
    return min((styles for styles in priced if priced[styles] <= (1 + margin) * min(priced.values())), default=1)
