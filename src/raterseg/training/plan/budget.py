"""How long a run lasts, and how the learning rate follows it."""

import math
import time
from dataclasses import dataclass

from raterseg.core.errors import counted

_WARM_UP = 0.1
EXIT_SECONDS = 5.0


@dataclass(frozen=True)
class Budget:
    """Whichever runs out first ends the run."""

    steps: int | None
    minutes: float | None

    def __str__(self) -> str:
        limits = [counted(self.steps, "step")] if self.steps else []
        limits += [f"{self.minutes:g} min"] if self.minutes else []
        return " or ".join(limits) + (", whichever ends first," if len(limits) > 1 else "")


class Clock:
    """The share of the budget that is spent. Minutes count from `started`, the start of the whole command."""

    def __init__(self, budget: Budget, started: float, spent: float = 0.0) -> None:
        """`spent` is the progress of the run that this one resumes."""
        self._budget, self._started, self._spent = budget, started, spent
        self._first_step = time.monotonic()
        self.closing_seconds = 0.0
        """What the last step, validation and save will take; set aside from the minutes."""
        self.calibration_seconds = 0.0

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def progress(self, steps_done: int) -> float:
        shares = [steps_done / self._budget.steps] if self._budget.steps else []
        if self._budget.minutes:
            deadline = (
                self._started
                + 60 * self._budget.minutes
                - self.closing_seconds
                - self.calibration_seconds
                - EXIT_SECONDS
            )
            available = deadline - self._first_step
            used = (time.monotonic() - self._first_step) / available if available > 0 else 1.0
            shares.append(1.0 if used >= 1 else self._spent + (1 - self._spent) * used)
        return min(max(shares), 1.0)

    def seconds_left(self, steps_done: int) -> float:
        progress = self.progress(steps_done)
        return (time.monotonic() - self._first_step) * (1 - progress) / max(progress - self._spent, 1e-9)


def lr_factor(schedule: str, progress: float) -> float:
    """The learning rate as a share of its peak."""
    if schedule == "polynomial":
        return (1 - progress) ** 0.9
    if progress < _WARM_UP:
        return 0.04 + 0.96 * progress / _WARM_UP
    return (1 + math.cos(math.pi * (progress - _WARM_UP) / (1 - _WARM_UP))) / 2
