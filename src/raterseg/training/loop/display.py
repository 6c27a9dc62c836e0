"""What a run shows while it trains: a bar on a terminal, and a line per validation anywhere."""

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from raterseg.core.progress import console
from raterseg.model.history import LogEntry


class Display:
    def __init__(self, verbose: bool) -> None:
        self._console = console(verbose)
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
        description = f"step {step:,}  loss {loss:.3f}  {_clock(seconds_left)} left"
        self._bar.update(self._task, completed=progress, description=description)

    def estimate(self, seconds_left: float) -> None:
        self._console.print(f"This will take about {_clock(seconds_left)} more.")

    def validated(self, entry: LogEntry, seconds_left: float) -> None:
        score = "" if entry.validation is None else f"  validation {entry.validation:.4f}"
        kept = "  (kept)" if entry.kept else ""
        self._console.print(f"step {entry.step:>6,}  loss {entry.loss:.4f}{score}  {_clock(seconds_left)} left{kept}")


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60} h {minutes % 60:02} min" if minutes >= 60 else f"{minutes} min {rest:02} s"
