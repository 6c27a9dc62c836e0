"""Record what a release stores and gives: `PYTHONPATH=RELEASE/src python tests/stored/record.py NEW_FOLDER`.

It uses only the public interface. To keep the files tiny, large weights are frozen at a repeating pattern while the
small ones train, and each `.safetensors` file is compressed. `tests/stored/test_release.py` restores them.
"""

import json
import lzma
import os
import re
import shutil
import signal
import subprocess
import sys
import warnings
from contextlib import chdir, contextmanager, suppress
from itertools import count
from pathlib import Path
from unittest.mock import patch

import httpx
import lightning
import nibabel
import numpy as np
import torch
from PIL import Image
from torch.optim.optimizer import register_optimizer_step_post_hook

import raterseg

METHODS = (
    *("prism", "tab", "multi-net", "mh-unet", "mr-net", "cm-net", "padl", "avap", "styleseg", "mhp", "thresholds"),
    *("mv-unet", "naive", "less-is-more", "rand-annot-id", "d-lema", "ssn"),
)
OPTIONS = {"rand-annot-id": {"members": 2}, "d-lema": {"members": 2, "passes": 2}}
SMALL = {"encoder": "test_resnet", "pretrained": False, "size": 64, "batch_size": 4, "verbose": False}
MODIFIED = 1_700_000_000
"""A prediction knows its input by size and time."""
ROOT = "/RECORDED"


def outputs(model, image, mask):
    """What a model gives for one image, at every fourth pixel."""
    result, sparse = model.predict(image), (..., slice(None, None, 4), slice(None, None, 4))
    found = {
        "probabilities": np.stack([result.probabilities(name) for name in (None, *model.variants)])[sparse],
        "at_half_spread": model.with_spread(0.5).predict(image).probabilities((None, *model.variants)[-1])[sparse],
        "uncertainty": result.uncertainty[sparse],
        "labels": result.labels(),
        "samples": result.sample(2, seed=1),
        "area_range": result.area_range,
        "disagreement": np.array(result.disagreement),
    }
    if model.method == "styleseg":
        found["classified"] = np.array(list(model.classify_style(image, mask).values()))
    return found


def _write_data():
    rng, rows = np.random.default_rng(0), {"pictures": [], "volumes": []}
    for folder in rows:
        Path(folder).mkdir()
    for case, split in enumerate(["train"] * 4 + ["val", "test"]):
        distance = np.hypot(*(np.indices((68, 84)) - rng.uniform(26, 44, (2, 1, 1))))
        picture = (
            (60 + 70 * (distance < 20) + 70 * (distance < 10))[..., None]
            + (0, 20, -20)
            + 8 * rng.integers(-1, 2, (68, 84, 1))
        )
        Image.fromarray(picture.astype(np.uint8)).save(f"pictures/{case}.png")
        offsets = np.indices((26, 22, 5)) - rng.uniform((10, 9, 1.5), (16, 13, 2.5))[:, None, None, None]
        depth = np.linalg.norm(offsets * np.reshape((0.8, 1.2, 3), (3, 1, 1, 1)), axis=0)
        affine = np.diag([-0.8, 1.2, 3, 1])
        voxels = 900 * (depth < 6) - 900 + 40 * rng.integers(-1, 2, depth.shape)
        nibabel.Nifti1Image(voxels.astype(np.int16), affine).to_filename(f"volumes/{case}.nii.gz")
        for rater, margin in (("ann", -1), ("bob", 2)):
            labels = 128 * (distance < 20 + margin) + 127 * (distance < 10 + margin)
            Image.fromarray(labels.astype(np.uint8)).save(f"pictures/{case}-{rater}.png")
            mask = (depth < 6 + margin).astype(np.uint8)
            nibabel.Nifti1Image(mask, affine).to_filename(f"volumes/{case}-{rater}.nii.gz")
            for folder, suffix in (("pictures", "png"), ("volumes", "nii.gz")):
                rows[folder].append(f"{case}.{suffix},{case}-{rater}.{suffix},{rater},{split}\n")
    for folder, lines in rows.items():
        Path(folder, "manifest.csv").write_text("".join(["image,mask,rater,split\n", *lines]))
    Path("pictures/dataset.toml").write_text("[structures]\ndisc = [128, 255]\ncup = [255]\n")
    for path in Path().glob("*/*.*"):
        os.utime(path, (MODIFIED, MODIFIED))


def _with_patterned_weights(fit):
    pattern = torch.randn(251, generator=torch.Generator().manual_seed(0))

    def patterned_fit(trainer, module, *arguments):
        for weight in module.parameters():
            if weight.numel() > 500 and weight.detach().std() > 0:
                scale = weight.detach().std().log2().round().exp2()
                weight.requires_grad_(False).copy_(
                    scale * pattern[torch.arange(weight.numel()) % 251].view(weight.shape)
                )
        return fit(trainer, module, *arguments)

    return patch.object(lightning.Trainer, "fit", patterned_fit)


@contextmanager
def _stopped_at(step):
    steps = count(1)
    hook = register_optimizer_step_post_hook(lambda *_: next(steps) == step and os.kill(os.getpid(), signal.SIGTERM))
    with hook, suppress(raterseg.RatersegError):
        yield


def _record_outputs(name, model):
    folder, suffix = ("volumes", "nii.gz") if model.is_volumetric else ("pictures", "png")
    found = outputs(model, f"{folder}/5.{suffix}", f"{folder}/5-ann.{suffix}")
    small = {key: value.astype(np.float16) if value.dtype.kind == "f" else value for key, value in found.items()}
    np.savez_compressed(f"expected/{name}.npz", variants=np.array(model.variants, str), text=model.describe(), **small)


def _record_models():
    for method in getattr(raterseg, "list_methods", lambda: METHODS)():  # the first release could not list them
        raterseg.train("pictures", f"models/{method}", method=method, options=OPTIONS.get(method), steps=50, **SMALL)
    raterseg.train("pictures", "models/patches", patches=True, ignore_raters=True, steps=50, **SMALL)
    raterseg.train("volumes", "models/volumes", steps=50, **SMALL)
    raterseg.train("volumes", "models/volume-styles", method="styleseg", styles=2, steps=50, **SMALL)
    for name, method in (("personalised", "prism"), ("renamed", "mh-unet")):
        model = raterseg.load_model(f"models/{method}")
        raterseg.personalize(model, "pictures", f"models/{name}", name="me", rater="bob")
    with _stopped_at(24):
        raterseg.train("pictures", "unfinished/training", ignore_raters=True, steps=27, **SMALL)
    raterseg.write_report(
        raterseg.compare("pictures", "comparison", methods=["mhp", "naive"], steps=40, **SMALL), "comparison"
    )


def _record_jobs():
    model = raterseg.load_model("models/prism")
    raterseg.predict_folder(model, "pictures", "predictions", coco=True)
    raterseg.predict_folder(model, "pictures", "unfinished/predictions", coco=True, shard=(1, 2))
    raterseg.evaluate_predictions("predictions", "pictures").write_data(Path("expected/evaluation"))
    raterseg.audit_dataset("pictures").write_data(Path("expected/audit"))
    raterseg.fuse("pictures", "fused")
    mask = Path("pictures/3-bob.png").rename("aside")
    with suppress(raterseg.RatersegError):
        raterseg.fuse("pictures", "unfinished/fused")
    mask.rename("pictures/3-bob.png")


def _record_review():
    command = [sys.executable, "-m", "raterseg", "review", "models/prism", "pictures", "-o", "review", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        client = httpx.Client(base_url=re.search(r"http://\S+", server.stdout.readline())[0], timeout=60)
        client.post("/api/images/0/verdict", json={"status": "accepted", "output": 0})
        client.post("/api/images/1/verdict", json={"status": "accepted", "output": 2})
        client.post("/api/images/2/verdict", json={"status": "flagged"})
        while not (questions := client.post("/api/style/questions", json={}).json()["questions"]):
            pass
        for question in questions[:2]:
            client.post("/api/style/pick", json={"index": question["index"], "output": 1})
        client.post("/api/style/save", json={"name": "mine"})
        Path("expected/review.json").write_text(json.dumps(client.get("/api/review").json()))
        server.kill()


def _pack():
    for path in [path for path in Path().rglob("*") if path.is_file()]:
        if path.suffix == ".safetensors":
            Path(f"{path}.xz").write_bytes(lzma.compress(path.read_bytes()))
        if path.name == "review.json":
            path.write_text(path.read_text().replace(str(Path.cwd()), ROOT))
        if path.suffix in (".safetensors", ".html", ".md") or path.name in ("contours.png", ".lock", "lock"):
            path.unlink()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    Path(sys.argv[1], "expected").mkdir(parents=True)
    with chdir(sys.argv[1]):
        _write_data()
        with _with_patterned_weights(lightning.Trainer.fit):
            _record_models()
        for folder in Path("models").iterdir():
            _record_outputs(folder.name, raterseg.load_model(folder))
        _record_outputs(
            "resumed", raterseg.train("pictures", shutil.copytree("unfinished/training", "resumed"), resume=True)
        )
        shutil.rmtree("resumed")
        _record_jobs()
        _record_review()
        _pack()
