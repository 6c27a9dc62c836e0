"""Run `raterseg train` or `predict`, and print its images per second and where its time goes.

    python benchmarks/profile_command.py predict MODEL IMAGES -o OUTPUT

A part's time leaves out the other parts that it calls.
"""

import pkgutil
import sys
import time
from collections import Counter
from collections.abc import Callable
from functools import wraps
from typing import Any

PARTS = {
    "training.learner:Learner.optimizer_step": "network",
    "training.cache:Cache.__init__": "reading and shrinking",
    "training.batches:Batches._gather": "batching",
    "training.learner:Learner.transfer_batch_to_device": "augmentation",
    "training.checkpoints:Checkpoints.validate": "validation",
    "training.checkpoints:Checkpoints.save_state": "saving",
    "training.checkpoints:Checkpoints.save_model": "saving",
    "model.model:Model._run": "network",
    "model.inputs:ImageReader._read": "reading and shrinking",
    "model.model:Model._prepare": "reading and shrinking",
    "model.prediction:Prediction.masks": "enlarging",
    "model.prediction:Prediction.probabilities": "enlarging",
    "model.folders:_Writer.write_image": "writing",
}


class Stopwatch:
    def __init__(self) -> None:
        self.seconds, self.images = Counter[str](), 0
        self._running, self._since = ["other"], time.perf_counter()

    def lap(self) -> None:
        now = time.perf_counter()
        self.seconds[self._running[-1]] += now - self._since
        self._since = now

    def timed(self, function: Callable[..., Any], part: str) -> Callable[..., Any]:
        @wraps(function)
        def run(*arguments: Any, **keywords: Any) -> Any:
            self.lap()
            self._running.append(part)
            if part in ("augmentation", "writing"):
                self.images += len(arguments[1].images) if part == "augmentation" else 1
            try:
                return function(*arguments, **keywords)
            finally:
                self.lap()
                self._running.pop()

        return run


def main() -> None:
    watch = Stopwatch()
    load = watch.timed(pkgutil.resolve_name, "imports")
    for target, part in PARTS.items():
        # `predict` does not wait for Lightning.
        if target.startswith("model.") or sys.argv[1:2] == ["train"]:
            home, _, name = target.rpartition(".")
            owner = load(f"raterseg.{home}")
            setattr(owner, name, watch.timed(getattr(owner, name), part))
    try:
        load("raterseg.cli:main")()
    except SystemExit as ending:
        if ending.code:
            raise
    watch.lap()
    total = sum(watch.seconds.values())
    print(f"{watch.images:,} images in {total:.1f} s: {watch.images / total:.1f} a second")
    for part, seconds in watch.seconds.most_common():
        print(f"  {part}: {seconds:.1f} s, {seconds / total:.0%}")


if __name__ == "__main__":
    main()
