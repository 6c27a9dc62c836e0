"""Nothing is lost to a kill, a signal, a full disk or a lack of memory."""

import errno
import json
import os
import shutil
import signal
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import torch

import raterseg
from raterseg import RatersegError
from raterseg.methods.prism.method import Prism
from raterseg.model.storage import CARD_NAME, WEIGHTS_NAME
from raterseg.training.plan import budget
from tests.helpers import TINY, TINY_FLAGS, contents, disc, grey, read_csv, save, weights, write_study

ASKED = {"steps": 30, "batch_size": 2, "ignore_raters": True, **TINY}
FLAGS = ("--steps", 30, "--batch-size", 2, "--ignore-raters", *TINY_FLAGS)


class Killed(BaseException):
    pass


def on_call(patch, owner, name, number, event):
    """Let `event` happen just before that call of the function."""
    calls, function = count(1), getattr(owner, name)

    def wrapped(*arguments, **more):
        if next(calls) == number:
            event()
        return function(*arguments, **more)

    patch.setattr(owner, name, wrapped)


def throw(error):
    def event():
        raise error

    return event


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("study"), [{"a": disc(6 + n), "b": disc(12 + n)} for n in range(7)])


@pytest.fixture(scope="module")
def unbroken(study):
    return raterseg.train(study, **ASKED)


@pytest.fixture
def unfinished(study, unbroken, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        on_call(patch, Prism, "loss", 13, throw(Killed))
        with pytest.raises(Killed):
            raterseg.train(study, tmp_path / "model", **ASKED)
    return tmp_path / "model"


@pytest.mark.slow
def test_a_kill_before_any_file_is_replaced_leaves_a_model_and_a_way_on(study, unbroken, tmp_path, monkeypatch):
    """Each replacement in a run is a moment to be killed at, so a copy of the folder is taken before each."""
    replace, copies = Path.replace, []

    def copying(path, target):
        if path.parent == tmp_path / "run":
            copies.append(shutil.copytree(tmp_path / "run", tmp_path / str(len(copies))))
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copying)
        raterseg.train(study, tmp_path / "run", **ASKED)
    assert len(copies) >= 15
    for copy in copies:
        if (copy / WEIGHTS_NAME).exists():
            assert weights(raterseg.load_model(copy)).isfinite().all()
    for copy in [*copies[:4], *copies[5::2], tmp_path / "run"]:
        resumed = raterseg.train(study, copy, resume=True, **ASKED)
        assert torch.equal(weights(raterseg.load_model(copy)), weights(unbroken))
        assert [(entry.step, entry.loss) for entry in resumed.history] == [
            (entry.step, entry.loss) for entry in unbroken.history
        ]
        assert sorted(contents(copy)) == [CARD_NAME, WEIGHTS_NAME, "training-log.json"]


@pytest.mark.parametrize(("number", "step"), [(signal.SIGINT, 3), (signal.SIGTERM, 17)])
def test_a_signal_leaves_a_usable_model(cli, study, unbroken, tmp_path, monkeypatch, number, step):
    before = signal.getsignal(number)
    with monkeypatch.context() as patch:
        on_call(patch, Prism, "loss", step, lambda: os.kill(os.getpid(), number))
        done = cli("train", study, "-o", tmp_path, *FLAGS)
    assert (done.code, f"Stopped at step {step}" in done.err, signal.getsignal(number)) == (128 + number, True, before)
    assert raterseg.load_model(tmp_path).predict(study / "images/0.png").consensus.shape == (1, 48, 48)
    assert "Go on with --resume" in cli("train", study, "-o", tmp_path, *FLAGS).err
    assert cli("train", study, "-o", tmp_path, "--resume").code == 0
    assert torch.equal(weights(raterseg.load_model(tmp_path)), weights(unbroken))


@pytest.mark.parametrize("method", ["tab", "d-lema"])
def test_dropout_and_ensembles_resume_exactly(study, tmp_path, monkeypatch, method):
    asked = {**ASKED, "method": method, "steps": 4, "ignore_raters": False}
    with monkeypatch.context() as patch:
        on_call(patch, torch.nn.utils, "clip_grad_norm_", 1, lambda: os.kill(os.getpid(), signal.SIGTERM))
        with pytest.raises(RatersegError, match="Stopped at step 1"):
            raterseg.train(study, tmp_path, **asked)
    assert torch.equal(
        weights(raterseg.train(study, tmp_path, resume=True, **asked)), weights(raterseg.train(study, **asked))
    )


def test_a_resumed_time_budget_goes_on_with_its_schedule(monkeypatch):
    now = [100.0]
    monkeypatch.setattr(budget.time, "monotonic", lambda: now[0])
    clock = budget.Clock(budget.Budget(None, 1), started=100 - 35, spent=0.6)
    assert clock.progress(9) == 0.6
    now[0] = 110
    assert (clock.progress(9), clock.seconds_left(9)) == pytest.approx((0.8, 10))


def test_other_settings_or_data_are_refused_with_the_difference(study, unfinished, tmp_path):
    before = contents(unfinished)
    for change, message in [
        ({"steps": 31}, "steps was 30, and is now 31"),
        ({"seed": 1}, "seed was 0, and is now 1"),
        ({"method": "mhp"}, "method was prism, and is now mhp"),
        ({"options": {"width": 8}}, "option width was 24, and is now 8"),
    ]:
        with pytest.raises(RatersegError, match=message):
            raterseg.train(study, unfinished, resume=True, **{**ASKED, **change})
    changed = shutil.copytree(study, tmp_path / "changed")
    save(changed / "masks/3-0.png", grey(disc(3)))
    with pytest.raises(RatersegError, match=r"1 image with other masks or raters \(3\)"):
        raterseg.train(changed, unfinished, resume=True, **ASKED)
    assert contents(unfinished) == before


def test_a_second_run_is_kept_out_of_a_folder(study, trained, tmp_path, monkeypatch):
    def others():
        for other in (
            lambda: raterseg.train(study, tmp_path, **ASKED),
            lambda: raterseg.compare(study, tmp_path, methods=["naive"], **ASKED),
            lambda: raterseg.predict_folder(model, study, tmp_path),
            lambda: model.save(tmp_path),
        ):
            with pytest.raises(RatersegError, match="another run is writing there"):
                other()

    model = trained("prism")[1]
    on_call(monkeypatch, Prism, "loss", 1, others)
    raterseg.train(study, tmp_path, **{**ASKED, "steps": 2})
    assert sorted(contents(tmp_path)) == [CARD_NAME, WEIGHTS_NAME, "training-log.json"]


def test_a_damaged_resume_state_is_named(study, unfinished):
    state = unfinished / "resume.safetensors"
    state.write_bytes(state.read_bytes()[:-9])
    with pytest.raises(RatersegError, match=r"resume\.safetensors: damaged"):
        raterseg.train(study, unfinished, resume=True, **ASKED)


@pytest.mark.parametrize(
    ("owner", "name", "error", "message"),
    [
        (os, "fsync", OSError(errno.ENOSPC, "No space left on device"), "No space left on device"),
        (Prism, "loss", RuntimeError("DefaultCPUAllocator: can't allocate memory"), "not enough memory"),
        (Prism, "calibrate", MemoryError(), "Lower --batch-size"),
    ],
)
def test_a_full_disk_or_memory_leaves_what_was_saved(cli, study, unfinished, monkeypatch, owner, name, error, message):
    before = contents(unfinished)
    on_call(monkeypatch, owner, name, 1, throw(error))
    done = cli("train", study, "-o", unfinished, "--resume")
    assert (done.code, message in done.err, contents(unfinished) == before) == (1, True, True)


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        (WEIGHTS_NAME, lambda content: content[:-100], "cut short"),
        (WEIGHTS_NAME, lambda content: content[:-4] + b"1234", "checksum"),
        (CARD_NAME, lambda content: content[:300], "damaged at line"),
        (CARD_NAME, lambda content: content.replace(b'"format_version": 3', b'"format_version": 4'), "Upgrade"),
        (CARD_NAME, lambda content: content.replace(b'"crowding"', b'"later"'), "A newer raterseg"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(unbroken, tmp_path, file, damage, message):
    unbroken.save(tmp_path)
    (tmp_path / file).write_bytes(damage((tmp_path / file).read_bytes()))
    with pytest.raises(RatersegError, match=f"{file}: .*{message}"):
        raterseg.load_model(tmp_path)


@pytest.fixture(params=["predict", "fuse"])
def job(request, study, trained, tmp_path):
    """A command's first arguments, a file that it reads, and the table that it ends with."""
    copy = shutil.copytree(study, tmp_path / "study")
    if request.param == "fuse":
        return ("fuse", copy, "--coco"), copy / "masks/3-1.png", "manifest.csv"
    return ("predict", trained("prism")[0], copy / "images", "--coco"), copy / "images/3.png", "summary.csv"


def test_an_unreadable_file_is_listed_and_can_be_made_up_for(cli, job, tmp_path):
    arguments, file, table = job
    whole = file.read_bytes()
    file.write_bytes(whole[:60])
    done = cli(*arguments, "-o", tmp_path / "out")
    assert (done.code, file.name in done.err, len(read_csv(tmp_path / "out" / table))) == (1, True, 6)
    file.write_bytes(whole)
    first = next((tmp_path / "out").rglob("0.png"))
    written = first.stat().st_ino
    assert cli(*arguments, "-o", tmp_path / "out", "--resume").code == 0
    assert (first.stat().st_ino, len(read_csv(tmp_path / "out" / table))) == (written, 7)
    assert not (tmp_path / "out/.progress").exists()


def test_an_interrupted_job_goes_on(cli, job, tmp_path, monkeypatch):
    arguments, file, _ = job
    with monkeypatch.context() as patch:
        on_call(patch, Path, "replace", 6 if arguments[0] == "fuse" else 20, throw(Killed))
        with pytest.raises(Killed):
            cli(*arguments, "-o", tmp_path / "out")
    with next((tmp_path / "out/.progress").glob("*.jsonl")).open("a") as journal:
        journal.write('["half a li')
    assert "--resume" in cli(*arguments, "-o", tmp_path / "out").err
    assert "--coco was True, and is now False" in cli(*arguments[:-1], "-o", tmp_path / "out", "--resume").err
    for _ in range(2):
        assert cli(*arguments, "-o", tmp_path / "out", "--resume").code == 0
    assert cli(*arguments, "-o", tmp_path / "whole").code == 0
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")
    save(file, np.zeros((48, 48), np.uint8))
    assert "the input has changed" in cli(*arguments, "-o", tmp_path / "out", "--resume").err


def test_another_model_cannot_continue_a_prediction(cli, trained, study, tmp_path):
    assert cli("predict", trained("prism")[0], study, "-o", tmp_path, "--shard", "1/2").code == 0
    assert "the model is another one" in cli("predict", trained("tab")[0], study, "-o", tmp_path, "--shard", "2/2").err
    assert json.loads((tmp_path / ".progress/job.json").read_text())["format_version"] == 1
