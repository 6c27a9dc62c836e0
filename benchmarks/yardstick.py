"""prism's consensus against what a user would otherwise do in the same time: the yardstick U-Net on fused masks.

    python benchmarks/yardstick.py DATA --minutes 10

The U-Net has the same pretrained encoder, input size, augmentation, schedule and choice of checkpoint.
"""

import argparse
import tempfile

import segmentation_models_pytorch as smp
from torch import Tensor

import raterseg
from raterseg.comparison.scores import RunScores
from raterseg.comparison.summary import method_scores
from raterseg.inference.allocator import keep_freed_memory
from raterseg.methods.base import DiceOptions, Logits, Method, Task
from raterseg.methods.batch import Batch
from raterseg.methods.registry import METHODS
from raterseg.methods.unnamed.naive import every_pair_loss
from raterseg.nn.unet import UNet


class Yardstick(Method):
    def __init__(self, task: Task, options: DiceOptions, handed: UNet) -> None:
        super().__init__(task, options)
        spec, weights = handed.spec, handed.encoder.pretraining or None
        self.unet = smp.Unet(f"tu-{spec.encoder}", 5, weights, in_channels=spec.channels, classes=task.structures)

    def slow_parameters(self) -> list[Tensor]:
        return list(self.unet.encoder.parameters())

    def forward(self, images: Tensor, variants: Tensor) -> Logits:
        return Logits.single(self.unet(images).contiguous())

    def loss(self, batch: Batch) -> Tensor:
        return every_pair_loss(self.unet(batch.images), batch, self.options.dice_weight)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=raterseg.load_dataset)
    parser.add_argument("--minutes", type=float, default=10)
    arguments = parser.parse_args()
    keep_freed_memory()
    METHODS["yardstick"] = Yardstick
    runs = {}
    with tempfile.TemporaryDirectory() as scratch:
        for method, data in (("yardstick", raterseg.fuse(arguments.data, scratch)), ("prism", arguments.data)):
            model = raterseg.train(data, method=method, minutes=arguments.minutes, verbose=False)
            print(f"{method}: {model.history[-1].step:,} steps")
            runs[method] = {0: [RunScores.of(raterseg.evaluate(model, arguments.data), parameters=0)]}
    for structure in arguments.data.structures.names:
        ours, theirs = (method_scores(runs[name], runs["yardstick"], structure) for name in ("prism", "yardstick"))
        for measure in ("consensus_dice", "mean_voting", "per_rater_dice"):
            prism, other = ours.measures[measure], theirs.measures[measure]
            print(f"{structure}, {measure}: {prism.mean.value:.3f} to {other.mean.value:.3f}, {prism.difference:+.3f}")


if __name__ == "__main__":
    main()
