"""A new method in one file: each rater draws the consensus map at a level and a sharpness of their own.

python examples/new_method.py DATA OUTPUT
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

import raterseg
from raterseg.losses import consensus_loss, rater_loss


@dataclass(frozen=True)
class Options:
    rater_weight: float = 1.0


@raterseg.register_method("rater-levels")
class RaterLevels(raterseg.UNetMethod):
    options_type = Options
    outputs = "raters"

    def __init__(self, task: raterseg.Task, options: Options, unet: nn.Module) -> None:
        super().__init__(task, options, unet)
        self.levels = nn.Parameter(torch.zeros(task.raters, task.structures, 1, 1))
        self.log_sharpness = nn.Parameter(torch.zeros_like(self.levels))

    def fast_parameters(self) -> list[nn.Parameter]:
        return [self.levels, self.log_sharpness]

    def forward(self, images: Tensor, variants: Tensor) -> raterseg.Logits:
        consensus = self.maps(images)  # [B, K, H, W]
        raters = (consensus[:, None] - self.levels[variants]) * self.log_sharpness[variants].exp()  # [B, V, K, H, W]
        return raterseg.Logits(consensus, raters)

    def loss(self, batch: raterseg.Batch) -> Tensor:
        consensus, raters = self(batch.images, torch.arange(self.task.raters, device=batch.images.device))
        return consensus_loss(consensus, batch) + self.options.rater_weight * rater_loss(raters, batch)


def main(data: str, output: Path, **settings: object) -> None:
    raterseg.check_method(RaterLevels)
    comparison = raterseg.compare(data, output, methods=["mv-unet", "rater-levels"], **settings)
    print(raterseg.write_report(comparison, output))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
