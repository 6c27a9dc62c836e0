"""Methods from outside: registered, passed as a class or installed, and held to the contract."""

import json
import subprocess
import sys
import textwrap
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from torch import nn

import raterseg
from raterseg import Logits, RatersegError, UNetMethod, register_method
from raterseg.losses import consensus_loss
from raterseg.methods import registry
from tests.helpers import TINY, TINY_FLAGS, disc, noise, write_study

SOURCE = """
    import raterseg

    class Plain(raterseg.UNetMethod):
        def forward(self, images, variants):
            return raterseg.Logits.single(self.maps(images))

        def loss(self, batch):
            return raterseg.losses.consensus_loss(self.maps(batch.images), batch)
"""


@dataclass(frozen=True)
class Options:
    shift: "float" = -1.0
    depth: int = 0


class MeanVote(UNetMethod):
    options_type = Options

    def forward(self, images, variants):
        return Logits.single(self.maps(images) + self.options.shift)

    def loss(self, batch):
        return consensus_loss(self.maps(batch.images), batch)


@pytest.fixture(autouse=True)
def _nothing_registered(monkeypatch):
    monkeypatch.setattr(registry, "_outside", {})


@pytest.fixture
def study(tmp_path):
    cases = [{"a": disc(9), "b": disc(11)}] * 6
    return write_study(tmp_path / "study", cases, split=["train"] * 4 + ["val", "test"])


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lay out a package with an entry point, as pip does."""

    def lay_out(package, source=SOURCE):
        (folder := tmp_path / f"site/{package}-1.dist-info").mkdir(parents=True)
        (folder / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
        (folder / "entry_points.txt").write_text(f"[raterseg.methods]\nplug-in = {package}:Plain\n")
        (folder.parent / f"{package}.py").write_text(textwrap.dedent(source))
        monkeypatch.syspath_prepend(folder.parent)

    yield lay_out
    sys.modules.pop("lab_methods", None)


def test_a_class_trains_and_its_model_needs_it_registered(study, tmp_path):
    model = raterseg.train(study, tmp_path / "model", method=MeanVote, options={"shift": -2.5}, steps=1, **TINY)
    assert model.method == raterseg.list_methods()[-1] == "mean-vote"
    registry._outside.clear()
    with pytest.raises(RatersegError, match=r"model was trained with the method 'mean-vote', which is not registered"):
        raterseg.load_model(tmp_path / "model")
    register_method(MeanVote)
    loaded = raterseg.load_model(tmp_path / "model")
    assert loaded.network.options == Options(-2.5, 0)
    assert np.array_equal(loaded.predict(noise()).probabilities(), model.predict(noise()).probabilities())

    registry._outside.clear()
    register_method("mean-vote")(Unused)
    with pytest.raises(RatersegError, match="do not fit the class"):
        raterseg.load_model(tmp_path / "model")


def test_compare_takes_a_class_under_its_registered_name(study, tmp_path):
    register_method("mine")(MeanVote)
    result = raterseg.compare(study, tmp_path / "out", methods=[MeanVote, "mine:shift=1"], steps=1, **TINY)
    assert (list(result.methods), result.failures) == (["mine", "mine:shift=1"], {})


def test_an_installed_method_works_in_the_commands(install, cli, study, tmp_path):
    install("lab_methods")
    assert raterseg.list_methods()[-1] == "plug-in"
    assert "lab_methods" not in sys.modules
    assert cli("train", study, "-o", tmp_path / "model", "--method", "plug-in", "--steps", 1, *TINY_FLAGS).code == 0
    registry._outside.clear()
    assert cli("predict", tmp_path / "model", study / "images", "-o", tmp_path / "masks").code == 0
    registry._outside.clear()
    assert registry.method_name(sys.modules["lab_methods"].Plain) == "plug-in"


def test_a_broken_or_doubled_plug_in_is_named(install):
    install("lab_methods", "import not_installed")
    with pytest.raises(RatersegError, match=r"from lab_methods:Plain \(No module named 'not_installed'"):
        raterseg.check_method("plug-in")
    install("other_methods")
    with pytest.raises(RatersegError, match="Several installed packages"):
        raterseg.check_method("plug-in")


@pytest.mark.parametrize("name", ["lab_methods", "lab_methods:Plain", "lab_methods.Plain"])
def test_loading_imports_nothing_that_a_model_names(name, install, study, tmp_path):
    install("lab_methods")
    raterseg.train(study, tmp_path / "model", method="naive", steps=1, **TINY)
    card = tmp_path / "model/model.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | {"method": name}))
    with pytest.raises(RatersegError, match="not registered here"):
        raterseg.load_model(tmp_path / "model")
    assert "lab_methods" not in sys.modules


@pytest.mark.slow
def test_two_processes_train_a_method_that_their_script_defines(study, tmp_path):
    call = f"raterseg.train({str(study)!r}, 'model', method=Plain, steps=2, batch_size=1, devices=2, **{TINY})"
    (tmp_path / "script.py").write_text(textwrap.dedent(SOURCE) + call)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    card = json.loads((tmp_path / "model/model.json").read_text())
    assert (card["method"], card["training"]["chosen"]["processes"], card["finished"]) == ("plain", 2, True)


def test_a_class_may_be_defined_again_but_takes_no_other_name():
    first, second = (register_method("mine")(type("Cell", (MeanVote,), {})) for _ in range(2))
    assert registry.find_method("mine") is second is not first
    for name in ("mine", "prism"):
        with pytest.raises(RatersegError, match=f"The name '{name}' belongs to"):
            register_method(name)(MeanVote)


@dataclass
class Listed:
    widths: tuple = (1, 2)


@pytest.mark.parametrize(
    ("name", "method", "message"),
    [
        ("a:b", MeanVote, "cannot name a method"),
        ("mine", nn.Linear, "subclass of raterseg.Method, and this is the class Linear"),
        ("mine", UNetMethod, "lacks forward and loss"),
        ("mine", type("Mine", (MeanVote,), {"outputs": "rater"}), "Did you mean 'raters'"),
        ("mine", type("Mine", (MeanVote,), {"options_type": dict}), "Give a dataclass"),
        ("mine", type("Mine", (MeanVote,), {"options_type": Listed}), "Listed.widths cannot be stored"),
    ],
)
def test_what_cannot_be_a_method_is_refused(name, method, message):
    with pytest.raises(RatersegError, match=message):
        register_method(name)(method)


class OwnNetwork(raterseg.Method):
    def __init__(self, task, options, unet):
        super().__init__(task, options)
        self.network = nn.Conv2d(unet.spec.channels, task.structures, 3, padding=1)

    def forward(self, images, variants):
        return Logits.single(self.network(images))

    def loss(self, batch):
        return consensus_loss(self.network(batch.images), batch)


def test_a_method_may_bring_its_own_network():
    raterseg.check_method(OwnNetwork)


class Bare(MeanVote):
    def forward(self, images, variants):
        return self.maps(images)


class Halved(MeanVote):
    def forward(self, images, variants):
        return Logits.single(self.unet(images)[:, :2])


class Noisy(MeanVote):
    def forward(self, images, variants):
        return Logits.single(nn.functional.dropout(self.maps(images)))


class Unseeded(MeanVote):
    def sample(self, images, count, generator):
        return self.maps(images)[:, None] + torch.randn(count, 1, 1, 1)


class Blind(MeanVote):
    def loss(self, batch):
        return super().loss(replace(batch, annotated=torch.ones_like(batch.annotated)))


class LastRater(registry.METHODS["mh-unet"]):
    def loss(self, batch):
        return super().loss(replace(batch, rater_index=batch.rater_index % self.task.raters))


class Imprecise(MeanVote):
    def loss(self, batch):
        return super().loss(batch) * (2 if torch.is_autocast_enabled("cpu") else 1)


class Unused(MeanVote):
    def __init__(self, *given):
        super().__init__(*given)
        self.idle = nn.Parameter(torch.ones(1))

    def loss(self, batch):
        return super().loss(batch) + 0 * self.idle.sum()


class Forgetful(MeanVote):
    def __init__(self, *given):
        super().__init__(*given)
        self.level = torch.randn(())

    def forward(self, images, variants):
        return Logits.single(self.maps(images) + self.level)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (Bare, "returns no Logits"),
        (Halved, r"should have the shape \[2, 2, 64, 96\], not \[2, 2, 32, 48\]"),
        (Noisy, "no random numbers in evaluation mode"),
        (Unseeded, "must draw samples from its generator"),
        (Blind, "where `batch.annotated` is 0"),
        (LastRater, "takes the rater index -1 for the last rater"),
        (Imprecise, "In bfloat16"),
        (Unused, "no gradient to idle"),
        (Forgetful, "must predict the same after saving and loading"),
    ],
)
def test_the_contract_finds_each_kind_of_slip(method, message):
    with pytest.raises(RatersegError, match=message):
        raterseg.check_method(method)
