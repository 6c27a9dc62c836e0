import os
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import pytest

import raterseg
from raterseg.cli import main
from raterseg.data.synthetic import write_synthetic_dataset
from tests.helpers import TINY

os.environ["HF_HUB_OFFLINE"] = "1"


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
    """From a method's name to the folder of a model trained on `synthetic`, and the model as `train` returned it."""
    models = {}

    def get(method):
        if method not in models:
            folder = tmp_path_factory.mktemp(method)
            models[method] = folder, raterseg.train(synthetic, folder, method=method, steps=150, **TINY)
        return models[method]

    return get


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("RATERSEG_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("The public data sets are not here. Set RATERSEG_DATA to the folder that holds them.")
    return folder
