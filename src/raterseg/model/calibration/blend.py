"""How much a model has earned as one more opinion in a fusion."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Blend:
    """For one structure. Both figures are 0 unless held-out masks clearly gained."""

    habit: float = 0.0
    """The share of a rater's habit that is taken out."""
    weight: float = 0.0
    """Of the model's consensus, where a rater has 1."""
    gain: float = 0.0
    """In Dice, of a single held-out mask against the other raters' consensus."""
    groups: int = 0
    """How many held-out images, or groups of them, that rests on."""
    least_dice: float = 0.0
    """Nearly all of those masks had this Dice with the model. With less, it may be the model that is wrong."""

    def trust(self, dice: float) -> float:
        """The model's say in a mask: 1 down to `least_dice`, and 0 from half of that."""
        return min(max(2 * dice / self.least_dice - 1, 0), 1) if self.least_dice else 1
