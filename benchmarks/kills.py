"""Kill `raterseg train` at random moments, resume it each time, and compare the result with an unbroken run.

    python benchmarks/kills.py --kills 20

Every other kill waits for a save, and falls in the middle of it.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import raterseg
from raterseg.data.synthetic import write_synthetic_dataset
from raterseg.training.loop.state import STATE_NAME, RunState

FLAGS = "--steps 160 --batch-size 4 --size 64 --no-patches --encoder test_resnet --no-pretrained --ignore-raters"


def kill_once(command: list[str], model: Path, rng: random.Random, in_a_save: bool) -> bool:
    """Whether the run was still going."""
    leftovers = set(model.glob(".*.part"))
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        assert process.stderr
        next((line for line in process.stderr if line.startswith(b"Budget")), None)
        if in_a_save:
            seen, wanted = set[Path](), rng.randint(1, 4)
            while process.poll() is None and len(seen) < wanted:
                seen |= set(model.glob(".*.part")) - leftovers
                time.sleep(0.0005)
        else:
            time.sleep(rng.uniform(0, 1.2))
        is_running = process.poll() is None
        process.kill()
    return is_running


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=20)
    wanted, rng = parser.parse_args().kills, random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "data")
        write_synthetic_dataset(data, 40, 64, seed=0)

        def command(name: str) -> list[str]:
            return [
                sys.executable,
                "-m",
                "raterseg",
                "train",
                str(data),
                "-o",
                f"{scratch}/{name}",
                "--resume",
                *FLAGS.split(),
            ]

        subprocess.run(command("unbroken"), check=True, capture_output=True)
        expected, kills = Path(scratch, "unbroken/model.safetensors").read_bytes(), 0
        while kills < wanted:
            model, steps = Path(scratch, f"run-{kills}"), []
            while kills < wanted and kill_once(command(model.name), model, rng, in_a_save=kills % 2 == 1):
                kills += 1
                if (model / "model.safetensors").exists():
                    raterseg.load_model(model)
                steps.append(RunState.read(model).position.step if (model / STATE_NAME).exists() else "-")
            subprocess.run(command(model.name), check=True, capture_output=True)
            is_same = (model / "model.safetensors").read_bytes() == expected
            print(
                f"{len(steps)} kills, leaving the state of steps {steps}: {'the same' if is_same else 'OTHER'} weights"
            )
            if not is_same:
                sys.exit(1)


if __name__ == "__main__":
    main()
