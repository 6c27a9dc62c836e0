"""A MONAI network and a plain training loop, on raterseg's data set and losses, scored by raterseg's report.

    python examples/monai_loop.py DATA OUTPUT

DATA holds pictures or volumes, and has a train and a test split.
"""

import sys
from pathlib import Path

import torch
from monai import transforms
from monai.inferers import sliding_window_inference
from monai.networks.nets import UNet
from torch.utils.data import DataLoader

import raterseg
from raterseg.losses import consensus_loss


def main(data: raterseg.Dataset, output: Path, epochs: int = 100, patch: int = 64) -> None:
    torch.manual_seed(0)
    both = ["image", "masks"]
    normalise = transforms.NormalizeIntensityd("image")
    augment = [
        normalise,
        transforms.SpatialPadd(both, patch),
        transforms.RandSpatialCropd(both, patch),
        transforms.RandFlipd(both, prob=0.5),
    ]
    training = raterseg.TorchDataset(data, transforms.Compose(augment).set_random_state(0), split="train")
    image = training[0]["image"]  # [C, *spatial]
    network = UNet(image.ndim - 1, len(image), len(training.structures), (16, 32, 64), (2, 2), num_res_units=1)

    optimizer = torch.optim.AdamW(network.parameters(), 1e-2)
    for _ in range(epochs):
        for batch in DataLoader(training, batch_size=4, shuffle=True, collate_fn=raterseg.collate):
            optimizer.zero_grad()
            consensus_loss(network(batch.images), batch).backward()
            optimizer.step()

    with torch.no_grad():
        probabilities = {
            item["name"]: sliding_window_inference(item["image"][None], patch, 4, network.eval())[0].sigmoid()
            for item in raterseg.TorchDataset(data, normalise, split="test")
        }
    print(raterseg.write_report(raterseg.evaluate_predictions(probabilities, data), output))


if __name__ == "__main__":
    main(raterseg.load_dataset(sys.argv[1]), Path(sys.argv[2]))
