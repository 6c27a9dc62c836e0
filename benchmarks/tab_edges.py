"""Where a model's logits jump along its contours: at the borders of cells of 2 to 32 pixels, or anywhere.

    python benchmarks/tab_edges.py DATA MODEL...

Each figure is the mean second difference of the logits at borders of that cell size and no larger, over its mean within
the smallest cells. The models must take whole pictures.
"""

import sys

import torch

import raterseg
from raterseg.metrics.shape import jaggedness


@torch.no_grad()
def main(data: str, *folders: str) -> None:
    test = raterseg.load_dataset(data).subset("test")
    for folder in folders:
        model = raterseg.load_model(folder, device="cpu")
        stored = model.card.preprocessing
        images = torch.cat([stored.stack(test.read_image(case)).movedim(0, 1) for case in test.cases])
        logits = model.predictor.logits(stored.standardise(images))[:, 0].flatten(0, 1)
        steps = logits.diff(dim=2)
        jumps = (steps[..., 1:-1] - (steps[..., :-2] + steps[..., 2:]) / 2).abs()
        near, border = logits[..., 2:-1].abs() < 2, torch.arange(2, logits.shape[2] - 1)
        cell = (border & -border).clamp(max=32)
        means = {size: float(jumps[near & (cell == size)].mean()) for size in (1, 2, 4, 8, 16, 32)}
        rough = torch.tensor([jaggedness((each > 0).numpy(), 2) for each in logits]).nanmean()
        ratios = ", ".join(f"{size}: {mean / means[1]:.1f}" for size, mean in means.items())
        print(f"{model.method}: jaggedness {rough:.3f}; within cells {means[1]:.3f}; at borders {ratios}")


if __name__ == "__main__":
    main(*sys.argv[1:])
