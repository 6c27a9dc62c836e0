"""Train in two processes whose clocks differ, and have each note what it saw. `test_processes.py` runs this."""

import hashlib
import json
import os
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import raterseg
from raterseg.methods.prism.method import Prism
from raterseg.training.plan import budget

folder, rank = Path(sys.argv[1]), int(os.environ.get("LOCAL_RANK", 0))
areas, networks, writes = [], [], []
loss, replace, started = Prism.loss, Path.replace, time.monotonic()


def watched_loss(network, batch):
    networks.append(network)
    areas.extend(batch.masks.sum(dim=(1, 2, 3)).tolist())
    return loss(network, batch)


def watched_replace(path, target):
    writes.append(path.parent == folder / "model")
    return replace(path, target)


Prism.loss, Path.replace = watched_loss, watched_replace
budget.time = SimpleNamespace(monotonic=lambda: started + len(networks) * (2 + 3 * rank))
tiny = {"encoder": "test_resnet", "pretrained": False, "size": 64, "patches": False, "augment": "none"}
model = raterseg.train(folder / "study", folder / "model", minutes=1, batch_size=2, devices=2, **tiny)
weights = b"".join(weight.detach().numpy().tobytes() for weight in networks[-1].parameters())
seen = {"weights": hashlib.sha256(weights).hexdigest(), "model": model.fingerprint, "steps": len(networks)}
(folder / f"rank-{rank}.json").write_text(json.dumps(seen | {"areas": areas, "writes": sum(writes)}))
