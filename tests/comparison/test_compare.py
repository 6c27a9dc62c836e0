import json
import shutil

import numpy as np
import pytest
import timm
from safetensors.torch import save_file
from scipy import stats

import raterseg
from raterseg.comparison import compare as comparing
from raterseg.comparison.scores import RunScores
from raterseg.comparison.splits import shared_splits
from raterseg.comparison.summary import method_scores, rank
from raterseg.report.markdown import markdown
from raterseg.report.table import Table
from tests.helpers import TINY, TINY_FLAGS, contents, disc, pixels, read_csv, write_csv, write_study

METHODS = ["prism", "prism:spread=0", "mhp", "tab:ablation=diagonal:seeds=1"]


@pytest.fixture(scope="module")
def compared(synthetic, tmp_path_factory):
    folder = tmp_path_factory.mktemp("comparison")
    result = raterseg.compare(synthetic, folder, methods=METHODS, seeds=2, steps=8, **TINY)
    raterseg.write_report(result, folder)
    return folder, result


def test_the_figures_are_those_of_evaluate(compared, synthetic):
    folder, result = compared
    measures = result.tests["test"]["foreground"]["mhp"].measures
    models = [raterseg.load_model(folder / f"runs/mhp/seed-{seed}/model") for seed in (0, 1)]
    scores = [raterseg.evaluate(model, synthetic).structures["foreground"] for model in models]
    for name in ("average", "per_rater_dice", "mean_voting", "ged", "hd95"):
        assert measures[name].by_seed == pytest.approx([getattr(run, name).value for run in scores])
    assert measures["worst"].by_seed == pytest.approx([run.styles.worst.value for run in scores])
    picked = [np.mean([group.dice_asss_from_validation for group in run.styles.groups]) for run in scores]
    assert measures["personal_dice"].by_seed == pytest.approx(picked)
    assert measures["ged"].deviation == pytest.approx(np.std(measures["ged"].by_seed, ddof=1))


def test_all_runs_share_their_split_input_and_steps(compared):
    cards = [json.loads(path.read_text()) for path in compared[0].glob("runs/*/*/model/model.json")]
    assert len(cards) == 5
    for card in cards:
        assert (card["known"], card["preprocessing"]) == (cards[0]["known"], cards[0]["preprocessing"])
        assert (card["network"]["encoder"], card["training"]["chosen"]["steps"]) == ("test_resnet", 8)


def test_the_tables_and_the_figure_are_written(compared):
    folder, _ = compared
    assert "| tab:ablation=diagonal |" in (folder / "report.md").read_text()
    page = (folder / "report.html").read_text()
    assert "Differences from prism" in page
    assert "Findings" in page
    assert pixels(folder / "contours.png").std() > 10
    assert len(read_csv(folder / "masks.csv")) == 7 * 8 * 4
    rows = {(row["method"], row["measure"]): row for row in read_csv(folder / "table.csv")}
    assert rows["prism:spread=0", "best"]["mean"] == rows["prism", "consensus_dice"]["mean"]
    assert json.loads((folder / "metrics.json").read_text())["methods"]["mhp"]["runs"] == 2


def test_differences_are_paired_by_image():
    rng = np.random.default_rng(0)
    hard, gain = rng.uniform(0.3, 0.9, 200), rng.normal(0.01, 0.01, 200)

    def run(values):
        return RunScores(1, 1, {"x": {"ged": {(str(n), str(n), ""): value for n, value in enumerate(values)}}}, {}, [])

    figure = method_scores({0: [run(hard + 2 * gain)], 1: [run(hard)]}, {0: [run(hard)]}, "x").measures["ged"]
    expected = stats.ttest_rel(hard + gain, hard).confidence_interval()
    alone = method_scores({0: [run(hard + gain)]}, {0: [run(hard)]}, "x").measures["ged"].difference
    assert (alone.low, alone.high) == pytest.approx(tuple(expected), abs=3e-4)
    assert figure.difference.value == pytest.approx(alone.value)
    assert figure.difference.low < 0 < alone.low  # its two seeds disagree


@pytest.mark.parametrize(
    ("methods", "patients", "gain", "least", "most"),
    [(2, 4, 0, 0, 0.05), pytest.param(4, 20, 0, 0, 0.05, marks=pytest.mark.slow), (2, 10, 0.1, 0.9, 1)],
)
def test_equal_methods_seldom_get_a_winner_and_a_better_one_mostly_wins(methods, patients, gain, least, most):
    """Scores are skewed and bounded, a patient's three images are alike, and each seed is lucky or not."""
    rng = np.random.default_rng(0)

    def method(level):
        errors = rng.exponential(0.03, patients)
        runs = [np.clip(level - errors + rng.normal(0, 0.005), 0, 1) for _ in range(3)]
        series = [{(f"{n}-{k}", str(n), ""): x for n, x in enumerate(run) for k in range(3)} for run in runs]
        return {seed: [RunScores(1, 1, {"x": {"personal_dice": each}}, {}, [])] for seed, each in enumerate(series)}

    winners = [rank({str(n): method(0.8 + gain * (n == 1)) for n in range(methods)}).winner for _ in range(100)]
    assert least <= np.mean([winner is not None for winner in winners]) <= most
    assert not gain or set(winners) <= {"1", None}


def test_no_file_holds_an_absolute_path_and_other_weights_are_noticed(cli, tmp_path):
    home = tmp_path / "private home"
    study = write_study(home / "study", [{"a": disc(8), "b": disc(9)}] * 6, split=["train"] * 3 + ["test"] * 3)
    rows = read_csv(study / "manifest.csv")
    absolute = [[study / row["image"], study / row["mask"], row["rater"], row["split"]] for row in rows]
    write_csv(study / "manifest.csv", [list(rows[0]), *absolute])
    raterseg.fuse(study, home / "tool")
    save_file(timm.create_model("test_resnet").state_dict(), home / "weights.safetensors")
    flags = "--methods", "naive,padl:names=hidden", "--predictions", f"tool={home / 'tool'}", "--steps", 1, "--size", 64
    flags += "--encoder", "test_resnet", "--encoder-weights", home / "weights.safetensors", "--no-patches"
    assert "Some runs failed" in cli("compare", study, "-o", home / "out/comparison", *flags).err
    assert cli("evaluate", study, "--predictions", home / "tool", "-o", home / "out/scores").code == 0
    assert [name for name, content in contents(home / "out").items() if b"private home" in content] == []
    save_file(timm.create_model("test_resnet").state_dict(), home / "weights.safetensors")
    assert "weights have changed" in cli("compare", study, "-o", home / "out/comparison", *flags).err


def test_it_goes_on_where_it_stopped_and_a_failure_loses_nothing(cli, compared, synthetic, tmp_path, monkeypatch):
    shutil.copytree(compared[0], tmp_path / "out")
    trained, train = [], comparing.train

    def watched(*data, **asked):
        trained.append(asked["method"])
        return 1 / 0 if asked["method"] == "ssn" else train(*data, **asked)

    monkeypatch.setattr(comparing, "train", watched)
    flags = ("-o", tmp_path / "out", "--methods", "prism,ssn,padl:names=hidden,naive", *TINY_FLAGS)
    done = cli("compare", synthetic, *flags, "--steps", 8)
    assert (done.code, trained) == (1, ["ssn", "padl", "naive"])
    assert "ZeroDivisionError" in done.err
    assert "use a method that needs none" in done.err
    assert list(json.loads((tmp_path / "out/metrics.json").read_text())["methods"]) == ["prism", "naive"]
    assert "--steps was 8, and is now 30" in cli("compare", synthetic, *flags, "--steps", 30).err


def test_folds_test_each_image_once_and_leave_the_test_split_alone(synthetic):
    data = raterseg.load_dataset(synthetic)
    tested = [case.name for fold in shared_splits(data, 3) for case in fold.subset("test").cases]
    assert sorted(tested) == [case.name for case in data.cases if case.split != "test"]
    assert all(len(fold) == 32 and fold.subset("val").cases for fold in shared_splits(data, 3))


def test_cross_validation_scores_every_image_once_and_the_test_images_beside_them(synthetic, tmp_path):
    data = raterseg.load_dataset(synthetic)[26:36]
    result = raterseg.compare(data, tmp_path, methods=["naive"], cross_validate=2, steps=25, batch_size=2, **TINY)
    raterseg.write_report(result, tmp_path)
    assert "Findings" not in (tmp_path / "report.html").read_text()
    rows = result.to_frame().groupby("image")["consensus_dice"]
    assert rows.size().to_dict() == {item.name: 4 for item in data}
    for test, images in (("test", data), ("test images alone", data.subset("test"))):
        figure = result.tests[test]["foreground"]["naive"].measures["consensus_dice"]
        assert figure.mean.value == pytest.approx(rows.mean()[[item.name for item in images]].mean())
    assert "2-fold cross-validation" in raterseg.write_report(result, tmp_path).read_text()
    with pytest.raises(raterseg.RatersegError, match="Give one"):
        raterseg.compare(data, tmp_path, methods=["naive"], cross_validate=2, folds=2)


@pytest.mark.slow
def test_folds_lists_of_styles_and_further_test_sets(cli, synthetic, tmp_path):
    other = write_study(tmp_path / "other", [{"a": disc(8), "b": disc(9)}] * 3)
    flags = ("--methods", "mhp", "--styles", "1,2", "--folds", 2, "--test-on", other, "--steps", 2, *TINY_FLAGS)
    assert cli("compare", synthetic, "-o", tmp_path / "out", *flags).code == 0
    stored = json.loads((tmp_path / "out/metrics.json").read_text())
    assert list(stored["tests"]) == ["test", "other/manifest.csv"]
    assert {label: row["runs"] for label, row in stored["methods"].items()} == {"mhp:styles=1": 2, "mhp:styles=2": 2}
    assert len(stored["tests"]["test"]["foreground"]["mhp:styles=1"]["groups"]) == 4


def test_names_stay_text_in_markdown():
    text = markdown("T", "<b>", [], [Table("t", ["a", "b"], [["x|y\n[z](u)", "_1_ Dice_match"]])])
    assert "\\<b\\>" in text
    assert "| x\\|y \\[z\\](u) | \\_1\\_ Dice_match |" in text
