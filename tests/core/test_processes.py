"""Training and predicting in two CPU processes."""

import json
import os
import socket
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import raterseg
from raterseg import RatersegError
from raterseg.core.processes import Processes, find_processes
from tests.helpers import TINY_FLAGS, command, contents, disc, write_study
from tests.volumes import write_volumes

_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "OMP_NUM_THREADS": "1"}


def run(arguments, **variables):
    environment = os.environ | _LOOPBACK | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=240, env=environment)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.slow
def test_two_processes_train_one_model(tmp_path):
    """Each image has one of eight raters, so every batch lacks most of them."""
    cases = [{f"rater {n % 8}": disc(5 + n)} for n in range(10)]
    write_study(tmp_path / "study", cases, split=["train"] * 8 + ["val"] * 2)
    run([sys.executable, str(Path(__file__).with_name("two_ranks.py")), str(tmp_path)])
    first, second = (json.loads((tmp_path / f"rank-{rank}.json").read_text()) for rank in (0, 1))
    assert first["weights"] == second["weights"]
    assert first["steps"] == second["steps"] >= 2
    assert len(set(first["areas"][:4] + second["areas"][:4])) == 8
    assert (first["writes"] > 0, second["writes"]) == (True, 0)
    assert sorted(contents(tmp_path / "model")) == ["model.json", "model.safetensors", "training-log.json"]
    assert raterseg.load_model(tmp_path / "model").fingerprint == first["model"] == second["model"]


@pytest.mark.slow
def test_two_tasks_of_a_bare_srun_train_one_3d_model(tmp_path):
    """`srun -n 2` sets no number of tasks per node."""
    write_volumes(tmp_path / "study", 4)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    job = {"SLURM_NTASKS": 2, "SLURM_STEP_NUM_TASKS": 2, "SLURM_NNODES": 1, "SLURM_NODEID": 0, "SLURM_JOB_NAME": "job"}
    job |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    arguments = command("train", tmp_path / "study", "-o", tmp_path / "model", "--dimensions", 3, "--steps", 3)
    with ThreadPoolExecutor(2) as pool:
        first, _ = pool.map(lambda rank: run(arguments, **job, SLURM_PROCID=rank, SLURM_LOCALID=rank), (0, 1))
    assert "in each of 2 processes" in " ".join((first.stdout + first.stderr).split())
    card = raterseg.load_model(tmp_path / "model").card
    assert (card.network.dimensions, card.finished) == (3, True)


@pytest.mark.slow
def test_a_launcher_that_is_a_zip_as_on_windows_starts_further_processes(synthetic, tmp_path):
    with zipfile.ZipFile(tmp_path / "raterseg.exe", "w") as launcher:
        launcher.writestr("__main__.py", "from raterseg.cli import main\nmain()")
    flags = ["-o", tmp_path / "model", "--devices", 2, "--device", "cpu", "--steps", 1, *TINY_FLAGS]
    run([sys.executable, *map(str, [tmp_path / "raterseg.exe", "train", synthetic, *flags])])
    assert raterseg.load_model(tmp_path / "model").card.training.chosen["processes"] == 2


def test_nodes_with_unequal_numbers_of_tasks_are_refused(monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "3")
    monkeypatch.setenv("SLURM_STEP_NUM_NODES", "2")
    with pytest.raises(RatersegError, match="3 tasks on 2 nodes"):
        find_processes()


@pytest.mark.slow
def test_shards_write_what_one_process_would(cli, trained, synthetic, tmp_path):
    arguments = ("predict", trained("prism")[0], synthetic / "images", "--as", "tight")
    run(command(*arguments, "-o", tmp_path / "shared", "--devices", 2))
    for shard in ("3/3", "1/3", "2/3"):
        assert not (tmp_path / "in-turn/summary.csv").exists()
        assert cli(*arguments, "-o", tmp_path / "in-turn", "--shard", shard).code == 0
    assert cli(*arguments, "-o", tmp_path / "alone").code == 0
    assert contents(tmp_path / "shared") == contents(tmp_path / "in-turn") == contents(tmp_path / "alone")


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("TORCHELASTIC_RUN_ID=x WORLD_SIZE=8 LOCAL_WORLD_SIZE=4 RANK=5", Processes(4, 2, 5, "torchrun")),
        ("SLURM_STEP_NUM_TASKS=6 SLURM_STEP_NUM_NODES=3 SLURM_PROCID=4", Processes(2, 3, 4, "slurm")),
        ("SLURM_STEP_NUM_TASKS=6 SLURM_PTY_PORT=1", Processes()),
        ("SLURM_NTASKS=6 SLURM_PROCID=0 LOCAL_RANK=1", Processes()),
    ],
)
def test_a_launcher_says_which_process_this_is(monkeypatch, variables, expected):
    for pair in variables.split():
        monkeypatch.setenv(*pair.split("="))
    assert find_processes() == expected
    if expected.launcher:
        with pytest.raises(RatersegError, match="says otherwise"):
            find_processes(devices=3)
