"""Turning Ctrl-C and SIGTERM into a request to stop after the current step."""

import signal
import threading
from types import FrameType
from typing import Any


class StopRequest:
    def __init__(self) -> None:
        self.signal = 0
        self._before: dict[signal.Signals, Any] = {}

    def __enter__(self) -> "StopRequest":
        self._before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *exception: object) -> None:
        self._install({number: before for number, before in self._before.items() if before is not None})

    def listen(self) -> None:
        """Call this once Lightning has put in its handlers, which would save nothing."""
        self._install(dict.fromkeys(self._before, self._note))

    def _note(self, number: int, frame: FrameType | None) -> None:
        if self.signal == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = number

    def _install(self, handlers: dict[signal.Signals, Any]) -> None:
        if threading.current_thread() is threading.main_thread():
            for number, handler in handlers.items():
                signal.signal(number, handler)
