"""Record what a release stores and gives: `PYTHONPATH=RELEASE/src python tests/stored/record.py NEW_FOLDER`.

This is the script as it recorded 472bf09. Adapt it to the release that you record. To keep the files tiny, large
weights are frozen at a repeating pattern while the small ones train, and each `.safetensors` file is compressed.
"""

import io
import json
import lzma
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import warnings
import zipfile
from contextlib import ExitStack, chdir, contextmanager, suppress
from itertools import count
from pathlib import Path
from unittest.mock import patch

import httpx
import lightning
import nibabel
import numpy as np
import torch
from PIL import Image
from recorded import MODIFIED, ROOT, SMALL, outputs
from torch.optim.optimizer import register_optimizer_step_post_hook

import raterseg

SPLITS = ["train"] * 4 + ["val"] * 8 + ["test"] * 2
MARGINS = {"ann": -1, "bob": 2, "cat": 0.5}
ADJUSTMENTS = {
    "methods.rater_fit.RaterFit.trust": lambda _, before: torch.linspace(0, 1, before.numel()).view(before.shape),
    "methods.rater_fit.RaterFit.grain": lambda _, before: torch.full_like(before, 0.6),
    "methods.style_blend.StyleBlend.share": lambda _: 0.5,
    "model.cuts.CutTrials.best": lambda _: 0.4,
}
"""Runs this small would choose none of them."""


def _write_data():
    rng, rows = np.random.default_rng(0), {"pictures": [], "volumes": []}
    for folder in rows:
        Path(folder).mkdir()
    for case, split in enumerate(SPLITS):
        distance = np.hypot(*(np.indices((60, 68)) - rng.uniform(24, 36, (2, 1, 1)))) * rng.uniform(0.9, 1.2)
        picture = (60 + 70 * (distance < 18) + 70 * (distance < 9))[..., None] + (0, 20, -20)
        Image.fromarray((picture + 8 * rng.integers(2, size=(60, 68, 1))).astype(np.uint8)).save(f"pictures/{case}.png")
        offsets = np.indices((16, 16, 8)) - rng.uniform((7, 7, 3), (9, 9, 4))[:, None, None, None]
        depth = np.linalg.norm(offsets * np.reshape((0.8, 1.2, 1.5), (3, 1, 1, 1)), axis=0)
        affine = np.diag([-0.8, 1.2, 1.5, 1])
        for channel, contrast in (("t1", 300), ("t2", -200)):
            voxels = 400 + contrast * (depth < 4) + 40 * rng.integers(2, size=depth.shape)
            nibabel.Nifti1Image(voxels.astype(np.int16), affine).to_filename(f"volumes/{case}_{channel}.nii.gz")
        for rater, margin in MARGINS.items():
            labels = 128 * (distance < 18 + margin) + 127 * (distance < 9 + margin)
            Image.fromarray(labels.astype(np.uint8)).save(f"pictures/{case}-{rater}.png")
            rows["pictures"].append(f"{case}.png,{case}-{rater}.png,{rater},{split},patient-{case}\n")
            if rater != "cat":
                mask = (depth < 4 + margin / 2).astype(np.uint8)
                nibabel.Nifti1Image(mask, affine).to_filename(f"volumes/{case}-{rater}.nii.gz")
                rows["volumes"].append(f"{case}_t1.nii.gz,{case}_t2.nii.gz,{case}-{rater}.nii.gz,{rater},{split}\n")
    headers = {"pictures": "image,mask,rater,split,group\n", "volumes": "image:t1,image:t2,mask,rater,split\n"}
    for folder, lines in rows.items():
        Path(folder, "manifest.csv").write_text("".join([headers[folder], *lines]))
    Path("pictures/dataset.toml").write_text(
        "spacing = 0.5\n[structures]\ndisc = [128, 255]\ncup = [255]\n"
        '[ratios]\ncup_to_disc = { numerator = "cup", denominator = "disc", measure = "area" }\n'
    )
    for path in Path().glob("*/*.*"):
        os.utime(path, (MODIFIED, MODIFIED))


def _with_patterned_weights(fit):
    pattern = torch.randn(251, generator=torch.Generator().manual_seed(0))

    def patterned_fit(trainer, module, *arguments):
        for weight in module.parameters():
            if weight.numel() > 1100 and weight.detach().std() > 0:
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
    channels = {channel: f"volumes/13_{channel}.nii.gz" for channel in model.channels}
    image = channels or "pictures/13.png"
    found, result = outputs(model, image), model.predict(image)
    small = {key: value.astype(np.float16) if value.dtype.kind == "f" else value for key, value in found.items()}
    np.savez_compressed(f"expected/{name}.npz", variants=np.array(model.variants, str), **small)
    sizes = {name: {key: vars(size) for key, size in sizes.items()} for name, sizes in result.measurements.items()}
    said = {"text": model.describe(), "unfamiliar": result.unfamiliar, "fingerprint": model.fingerprint}
    Path(f"expected/{name}.json").write_text(json.dumps(said | {"measurements": sizes}))


def _record_models():
    with ExitStack() as stack:
        for name, choice in ADJUSTMENTS.items():
            stack.enter_context(patch(f"raterseg.{name}", choice))
        prism = raterseg.train("pictures", "models/prism", steps=80, **SMALL)
        raterseg.train("pictures", "models/styles", ignore_raters=True, styles=3, steps=80, **SMALL)
        raterseg.train("volumes", "models/volumes", dimensions=3, steps=80, verbose=False)
    raterseg.personalize(prism, "pictures", "models/personalised", name="me", rater="bob")
    for method in ("prob-unet", "d-persona"):
        raterseg.train("pictures", f"models/{method}", method=method, steps=60, **SMALL)
    with _stopped_at(24):
        raterseg.train("pictures", "unfinished/training", steps=27, **SMALL)
    raterseg.write_report(
        raterseg.compare("pictures", "comparison", methods=["prism", "mv-unet"], steps=40, **SMALL), "comparison"
    )


def _record_jobs():
    model, volumes = raterseg.load_model("models/prism"), raterseg.load_model("models/volumes")
    raterseg.predict_folder(volumes, "volumes", "predictions", only=["consensus"])
    raterseg.predict_folder(volumes, "volumes", "unfinished/predictions", only=["consensus"], shard=(1, 2))
    raterseg.evaluate(model, "pictures").write_data(Path("expected/evaluation"))
    raterseg.audit_dataset("pictures").write_data(Path("expected/audit"))
    raterseg.fuse("pictures", "fused")
    raterseg.fuse("pictures", "expected/refined", model=model)
    raterseg.fuse("pictures", "expected/decided", decisions="data-review")


@contextmanager
def _review(*arguments):
    command = [sys.executable, "-m", "raterseg", "review", *arguments, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        client = httpx.Client(base_url=re.search(r"http://\S+", server.stdout.readline())[0], timeout=60)
        while len(client.get("/api/state").json()["ranks"]) < len(SPLITS):
            time.sleep(0.2)

        def act(index, route, **body):
            seen = client.get(f"/api/images/{index}/details").json()
            body |= {"pixels": seen["pixels"], "revision": seen["revision"], "by": "ann"}
            client.post(f"/api/images/{index}/{route}", json=body).raise_for_status()

        yield client, act
        name = arguments[-1]
        state = client.get("/api/state").json()["changes"]
        state["drafts"] = [client.get(f"/api/images/{index}/outlines?source=draft").json() for index in (1, 3)]
        Path(f"expected/{name}.json").write_text(json.dumps(state))
        zipfile.ZipFile(io.BytesIO(client.get("/api/accepted.zip").content)).extractall(f"expected/{name}")
        server.kill()


def _edit_and_decide(act, source, other):
    lasso = {"shape": "lasso", "adds": True, "points": [[2, 2], [14, 2], [14, 12], [2, 12]]}
    act(0, "decision", status="accepted", source=source)
    for index in (1, 3):  # the edits of the second are never accepted
        act(index, "strokes", source=source, structure=0, **lasso)
        act(index, "take", source="draft", structure=1, other=other)
        act(index, "strokes", source="draft", structure=0, shape="brush", adds=False, points=[[30, 14]], radius=4)
        act(index, "undo")
    act(1, "decision", status="accepted", source="draft")
    act(2, "decision", status="flagged")


def _record_reviews():
    with _review("pictures", "-o", "data-review") as (_, act):
        _edit_and_decide(act, "fusion-majority", "rater-1")
        act(4, "exclusions", masks=[1], excluded=True)
    with _review("models/prism", "pictures", "-o", "model-review") as (client, act):
        _edit_and_decide(act, "output-0", "output-2")
        for question in client.post("/api/style/questions", json={}).json()["questions"][:2]:
            client.post("/api/style/pick", json={"index": question["index"], "output": 1})
        client.post("/api/style/save", json={"name": "mine"}).raise_for_status()


def _pack():
    for path in [path for path in Path().rglob("*") if path.is_file()]:
        if path.suffix == ".safetensors":
            Path(f"{path}.xz").write_bytes(lzma.compress(path.read_bytes()))
        if path.suffix in (".json", ".csv"):
            path.write_text(path.read_text().replace(str(Path.cwd()), ROOT))
        if path.suffix in (".safetensors", ".html", ".md", ".tex") or path.name in ("contours.png", ".lock"):
            path.unlink()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    os.environ["RATERSEG_PRECISION"] = "float32"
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
        _record_reviews()
        _record_jobs()
        _pack()
