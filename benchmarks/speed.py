"""Time methods beside the yardstick U-Net, in one run, on the network alone.

    python benchmarks/speed.py prism tab:paper tab styleseg mv-unet

Times on shared machines wander, so the contestants take turns, and the result is a ratio of medians.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import segmentation_models_pytorch as smp
import torch
from torch import Tensor, nn

from raterseg.inference.allocator import keep_freed_memory
from raterseg.methods.base import Task
from raterseg.methods.batch import Batch
from raterseg.methods.options import parse_options
from raterseg.methods.registry import build_method, find_method
from raterseg.nn.losses import bce

STRUCTURES = 2
Step = Callable[[], object]


def random_batch(images: int, raters: int, size: int) -> Batch:
    return Batch(
        torch.randn(images, 3, size, size).contiguous(memory_format=torch.channels_last),
        (torch.rand(images * raters, STRUCTURES, size, size) > 0.7).float(),
        torch.arange(images).repeat_interleave(raters),
        torch.arange(raters).repeat(images),
        torch.ones(images * raters, STRUCTURES),
    )


def steps(network: nn.Module, device: torch.device, predict: Step, loss: Callable[[], Tensor]) -> dict[str, Step]:
    network.to(device).to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW([weight for weight in network.parameters() if weight.requires_grad], 1e-5, fused=True)

    def predict_step() -> None:
        network.eval()
        with torch.inference_mode():
            predict()

    def train_step() -> None:
        network.train()
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return {"predict": predict_step, "train": train_step}


def yardstick(batch: Batch) -> dict[str, Step]:
    unet = smp.Unet("resnet18", encoder_weights=None, classes=STRUCTURES)
    votes = batch.mean_masks()[0]
    return steps(unet, batch.images.device, lambda: unet(batch.images), lambda: bce(unet(batch.images), votes).mean())


def contestant(name: str, batch: Batch, raters: int) -> dict[str, Step]:
    method_name, _, recipe_name = name.partition(":")
    method, device = find_method(method_name), batch.images.device
    recipe = method.recipes(device.type != "cpu")[recipe_name or "default"]
    options = parse_options(method.options_type, recipe.options)
    kind = method.variant_kind(options)
    variants = raters * (kind in ("raters", "both")), raters * (kind == "styles")
    members = raters if method_name == "multi-net" else getattr(options, "members", 1)
    network = build_method(
        method_name, Task(STRUCTURES, *variants), options, method.network_spec(recipe.encoder, 3), members
    )
    return steps(network, device, lambda: network(batch.images, network.order), lambda: network.loss(batch))


def seconds(step: Step, device: torch.device) -> float:
    start = time.perf_counter()
    step()
    if device.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("methods", nargs="+", metavar="METHOD[:RECIPE]")
    parser.add_argument("--raters", type=int, default=6, help="also the number of styles")
    parser.add_argument("--size", type=int, default=256)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--plain-allocator", action="store_true", help="as in a Python program, not the command")
    arguments = parser.parse_args()

    if not arguments.plain_allocator:
        keep_freed_memory()
    torch.manual_seed(0)
    batch = random_batch(arguments.batch, arguments.raters, arguments.size).to(arguments.device)
    field = {"yardstick": yardstick(batch)}
    field |= {name: contestant(name, batch, arguments.raters) for name in arguments.methods}
    times: dict[tuple[str, str], list[float]] = {}
    for _ in range(1 + arguments.rounds):
        for phase in ("predict", "train"):
            for name, phases in field.items():
                times.setdefault((name, phase), []).append(seconds(phases[phase], arguments.device))

    medians = {key: statistics.median(values[1:]) for key, values in times.items()}  # the first round warms up
    print("| Time per image | Predict | Train |\n|---|---|---|")
    for name in field:
        cells = []
        for phase in ("predict", "train"):
            median = medians[name, phase]
            cells.append(f"{median / medians['yardstick', phase]:.2f} ({1000 * median / arguments.batch:.0f} ms)")
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
