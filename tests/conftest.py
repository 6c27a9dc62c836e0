import gc
import os
import shutil
import sys
import warnings
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from filelock import FileLock
from playwright.sync_api import sync_playwright

import raterseg
from raterseg.cli import main
from raterseg.data.synthetic import write_synthetic_dataset
from raterseg.inference.allocator import keep_freed_memory
from tests.helpers import TINY

os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["RATERSEG_PRECISION"] = "float32"  # so that expected values hold on every processor
# The networks are too small to share a step between threads, so each worker has one.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
keep_freed_memory()
_BUDGETS = {
    "prism": {"steps": 100, "batch_size": 8},
    "tab": {"steps": 150},
    "styleseg": {"steps": 100, "batch_size": 8},
    "d-persona": {"steps": 70},
    "prob-unet": {"steps": 70},
    "multi-net": {"steps": 30},
    "rand-annot-id": {"steps": 30, "options": {"members": 2}},
    "d-lema": {"steps": 30, "options": {"members": 2, "passes": 2}},
}
_QUIET_BROWSER = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks through all of torch and of the tests


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["RATERSEG_CACHE"] = str(tmp_path_factory.mktemp("cache"))


class Result(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run the command in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["raterseg", *map(str, arguments)])
        with warnings.catch_warnings():
            warnings.simplefilter("default", raterseg.RatersegWarning)
            with pytest.raises(SystemExit) as stop:
                main()
        return Result(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def synthetic(tmp_path_factory):
    """40 generated images, with the synthetic raters tight, loose, jagged and careless."""
    folder = tmp_path_factory.mktemp("synthetic")
    write_synthetic_dataset(folder, 40, 64, seed=0)
    return folder


@pytest.fixture(scope="session")
def trained(synthetic, tmp_path_factory):
    """From a method's name to the folder of a model trained on `synthetic`, and that model. Workers share them."""
    base = tmp_path_factory.getbasetemp()
    root = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "trained"

    @cache
    def get(method):
        with FileLock(root / f"{method}.lock"):
            if not (root / method).exists():
                asked = {"steps": 50, "batch_size": 4, **_BUDGETS.get(method, {}), **TINY}
                raterseg.train(synthetic, method=method, **asked).save(root / method)
        return root / method, raterseg.load_model(root / method)

    return get


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("RATERSEG_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("The public data sets are not here. Set RATERSEG_DATA to the folder that holds them.")
    return folder


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        pytest.skip("Chromium is not on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_QUIET_BROWSER)
