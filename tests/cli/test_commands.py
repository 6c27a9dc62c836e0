import json
import shlex
import subprocess
import sys
import textwrap

import pytest

from tests.helpers import TINY_FLAGS, disc, pixels, write_study
from tests.surface import COMMANDS


def assert_parses(line):
    name, *arguments = shlex.split(line)[1:]
    COMMANDS[name].make_context(name, arguments)


def assert_fits_a_screen(printed):
    """And ends with a command to run next. A test's paths are longer than a user's."""
    *answer, last = printed.splitlines()
    assert sum(len(textwrap.wrap(line, 80)) or 1 for line in answer) < 28
    assert last.startswith("Next: raterseg ")
    assert_parses(last.removeprefix("Next: "))


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_is_whole_and_its_examples_parse(name, cli):
    command = COMMANDS[name]
    assert command.get_short_help_str().endswith(".")
    assert "".join(command.get_short_help_str().split()) in "".join(cli("--help").out.split())
    assert all(text for rows in command.sections().values() for _, text in rows)
    assert command.examples
    for example in command.examples:
        assert example in cli(name, "--help").out
        assert_parses(example)


def test_splits_and_compare_end_with_their_answer_and_the_next_step(cli, synthetic, tmp_path):
    printed = cli("splits", synthetic, "-o", tmp_path / "splits").out
    assert "40 images: 28 train, 8 test, 4 val." in printed
    assert_fits_a_screen(printed)
    printed = cli(
        "compare", synthetic, "-o", tmp_path / "out", "--methods", "naive,mv-unet", "--steps", 2, *TINY_FLAGS
    ).out
    assert "No clear winner." in printed
    assert printed.endswith("--seeds 3\n")
    assert_fits_a_screen(printed)


def test_from_a_manifest_to_scores(cli, synthetic, tmp_path):
    model, masks = tmp_path / "model", tmp_path / "masks"
    flags = (
        "--steps",
        12,
        "--exclude-rater",
        "careless",
        "--method",
        "tab",
        "--option",
        "ablation=diagonal",
        *TINY_FLAGS,
    )
    done = cli("train", synthetic, "-o", model, *flags)
    assert done.code == 0
    assert all(text in done.err for text in ("28 train, 4 val, 8 test", "consensus, jagged, loose, tight", "left"))
    assert cli("predict", model, synthetic / "images", "-o", masks, "--as", "consensus", "--as", "tight").code == 0
    assert sorted(path.name for path in masks.iterdir() if path.is_dir()) == ["consensus", "tight"]
    done = cli("evaluate", model, synthetic, "-o", tmp_path / "scores")
    assert "with the raters' masks, where two masks" in done.out
    assert_fits_a_screen(done.out)
    assert "no output for careless" in done.err
    assert cli("evaluate", "--predictions", masks, synthetic, "-o", tmp_path / "other").code == 0
    assert json.loads((tmp_path / "other/metrics.json").read_text())["variants"] == ["tight"]


@pytest.mark.slow
def test_the_style_tables_are_printed(cli, trained, synthetic, tmp_path):
    printed = cli("evaluate", trained("styleseg")[0], synthetic, "-o", tmp_path, "--by", "rater", "--verbose").out
    for text in ("Best style", "Worst style", "Dice_IASS", "Dice_ASSS", "AS²", "Style by rater", "Style consistency"):
        assert text in printed


def test_demo(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "demo-output").mkdir()
    assert_fits_a_screen(cli("demo", "--steps", 3).out)
    folder = tmp_path / "demo-output-2"
    assert pixels(folder / "contours.png").std() > 10
    assert len(list((folder / "predictions/tight").iterdir())) == 120
    assert "The worst cases" in (folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train missing", "missing: no such file or folder"),
        ("train study/images", "holds no masks"),
        ("train study --method tap", "Did you mean 'tab'"),
        ("train study --minutes 1 --steps 5", "Give only one"),
        ("train study --minutes nan", "Give a number above 0"),
        ("train study --size 100", "Try 96"),
        ("train study --method tab --styles 2", "discovers no styles"),
        ("train study --method mv-unet --recipe paper", "Unknown recipe of mv-unet"),
        ("train study --encoder resnet81", "Unknown encoder"),
        ("train study --encoder-weights none.pth", "none.pth: no such file"),
        ("train study --exclude-rater z", "Unknown rater 'z'"),
        ("train study --exclude none.csv", "none.csv: cannot be read"),
        ("train study --option rank", "KEY=VALUE"),
        ("train study --device tpu", "not available"),
        ("train study --styles many", "Give auto, or a number"),
        ("train study --method mhp --styles auto", "cannot choose its number of styles"),
        ("train study --method padl --ignore-raters", "needs none: prism, styleseg"),
        ("train study --nodes 2", "needs a way for them to meet"),
        ("compare study --methods prism,tap", "Did you mean 'tab'"),
        ("compare study --methods tab:ablation", "has no value"),
        ("compare study --methods tab:rnak=2", "Did you mean 'rank'"),
        ("compare study --methods tab --reference prism", "Unknown reference"),
        ("compare study --methods tab --folds 9", "from 2 to that"),
        ("personalize study study --name me", "not a model"),
        ("review study study", "not a model"),
        ("export study", "not a model"),
        ("predict study study", "not a model"),
        ("evaluate study", "Give MODEL and DATA"),
        ("evaluate study --predictions none", "none: no such folder"),
        ("audit study/images/0.png", "not a text file"),
        ("audit study --by tool", "Unknown column"),
        ("fuse study --method stapel", "Did you mean 'staple'"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(cli, tmp_path, monkeypatch, arguments, message):
    write_study(tmp_path / "study", [{"a": disc(8), "b": disc(9)}] * 6)
    monkeypatch.chdir(tmp_path)
    done = cli(*arguments.split(), "-o", "out")
    assert (done.code, done.err.count("Error: ")) == (1, 1)
    assert message in done.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "command",
    [
        "demo",
        "audit {data}",
        "fuse {data}",
        "fuse {data} --resume",
        "train {data}",
        "train {data} --resume",
        "predict {model} {data}",
        "predict {model} {data} --resume",
        "evaluate {model} {data}",
        "compare {data} --methods tab",
        "personalize {model} {data} --name me",
        "review {model} {data}",
    ],
)
def test_a_folder_that_holds_something_is_refused(cli, synthetic, trained, tmp_path, command):
    (tmp_path / "notes.txt").write_text("mine")
    done = cli(*command.format(data=synthetic, model=trained("prism")[0]).split(), "-o", tmp_path)
    assert (done.code, "already holds files" in done.err) == (1, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_names_cannot_steer_the_terminal(cli, tmp_path):
    write_study(tmp_path, [{"[/bold]": disc(8), "\x1b[2J": disc(12)}] * 3)
    printed = cli("audit", tmp_path, "-o", tmp_path / "out").out
    assert r"\x1b[2J draws the object larger than [/bold]" in printed
    assert "\x1b" not in printed


@pytest.mark.parametrize("command", ["--help", "audit {0} -o {0}/out", "fuse {0} -o {0}/out --method staple"])
def test_work_without_a_model_never_imports_torch(tmp_path, command):
    write_study(tmp_path, [{"a": disc(8), "b": disc(9)}])
    arguments = [part.format(tmp_path) for part in command.split()]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "raterseg", *arguments], capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert "torch" not in imported
