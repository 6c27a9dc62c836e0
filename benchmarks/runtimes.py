"""A model's network in torch and in ONNX Runtime on the CPU, taking turns.

python benchmarks/runtimes.py MODEL
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import onnxruntime
import torch

import raterseg
from raterseg.inference.allocator import keep_freed_memory


def main(folder: str) -> None:
    keep_freed_memory()
    model = raterseg.load_model(folder, device="cpu")
    preprocessing = model.card.preprocessing
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        difference = raterseg.export(model, Path(scratch, "model.onnx"))
        print(f"Export: {time.perf_counter() - start:.1f} s, equal to {difference:.0e}")
        session = onnxruntime.InferenceSession(Path(scratch, "model.onnx"), providers=["CPUExecutionProvider"])
    runtimes = {
        "torch": lambda images: model.predictor.logits(preprocessing.standardise(images)).sigmoid(),
        "ONNX Runtime": lambda images: session.run(None, {"images": images.numpy()}),
    }
    for batch in (1, 8):
        images = torch.rand(batch, preprocessing.network_channels, *preprocessing.input_shape)
        times: dict[str, list[float]] = {name: [] for name in runtimes}
        for _ in range(5):
            for name, run in runtimes.items():
                time.sleep(0.3)  # until the other's threads stop spinning
                for _ in range(10):
                    start = time.perf_counter()
                    with torch.no_grad():
                        run(images)
                    times[name].append(1000 * (time.perf_counter() - start) / batch)
        print(f"Batch {batch}, per image:", *(f"{name} {statistics.median(ms):.1f} ms;" for name, ms in times.items()))


if __name__ == "__main__":
    main(sys.argv[1])
