"""What a run shows while it trains: a bar on a terminal, and elsewhere a line for each validation."""

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from raterseg.core.progress import console
from raterseg.model.history import LogEntry


class Display:
    def __init__(self, verbose: bool) -> None:
        self._console, self._score = console(verbose), ""
        self._bar = Progress(
            TextColumn("Training"),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.description}"),
            console=self._console,
            transient=True,
            refresh_per_second=2,
            disable=not (verbose and self._console.is_terminal),
        )
        self._task = self._bar.add_task("", total=1)

    def __enter__(self) -> "Display":
        self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def step(self, step: int, progress: float, loss: float, seconds_left: float) -> None:
        description = f"step {step:,}  loss {loss:.3f}{self._score}  {_clock(seconds_left)} left"
        self._bar.update(self._task, completed=progress, description=description)

    def validated(self, entry: LogEntry, seconds_left: float) -> None:
        self._score = "" if entry.validation is None else f"  validation {entry.validation:.4f}"
        if self._bar.disable:
            line = f"step {entry.step:>6,}  loss {entry.loss:.4f}{self._score}  {_clock(seconds_left)} left"
            self._console.print(line + "  (kept)" * entry.kept)


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60} h {minutes % 60:02} min" if minutes >= 60 else f"{minutes} min {rest:02} s"
