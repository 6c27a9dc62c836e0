"""Other tools' rows, the tests between rows, and the tables for a paper."""

import json
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

import raterseg
from raterseg import RatersegError
from raterseg.methods.unnamed.naive import Naive
from raterseg.report.comparison.findings import findings, verdict
from raterseg.report.comparison.tables import tables
from raterseg.report.latex import latex
from raterseg.report.table import Best, Table
from tests.evaluation.test_evaluate import disc_dice
from tests.helpers import TINY, disc, grey, read_csv, save, write_study

RADII = np.linspace(8, 14, 8)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    cases = [{"a": disc(radius), "b": disc(radius + 1)} for radius in RADII] + [{"a": disc()}] * 4
    return raterseg.load_dataset(write_study(tmp_path_factory.mktemp("in"), cases, split=["test"] * 8 + ["train"] * 4))


def runs(*errors):
    return [{str(index): disc(radius + error) for index, radius in enumerate(RADII)} for error in errors]


def test_only_images_and_seeds_together_make_a_difference_clear(study, tmp_path):
    given = {
        "base": runs(3, 3.1, 3.2),
        "steady": runs(0.3, 0.5, 0.7),
        "once": runs(0.5),
        "erratic": runs(0.5, 4),
        "alike": runs(3.2, 3, 3.1),
    }
    result = raterseg.compare(study, tmp_path, predictions=given, verbose=False)
    finding = re.sub(r" \([\d.]+\)", "", list(findings(result))[1])
    assert "base has 0." in finding
    assert "steady is clearly better" in finding
    assert "once, erratic are better in these runs, which other seeds could change" in finding
    assert "alike is not clearly different" in finding

    table = result.to_frame("table").query("measure == 'per_rater_dice'").set_index("method").drop("base")
    assert table["p_holm"].tolist() == pytest.approx(multipletests(table["p_value"], method="holm")[1])
    assert (
        "cover the images and the seeds, but not those of once" in raterseg.write_report(result, tmp_path).read_text()
    )
    seeds = result.to_frame().pivot_table("dice", "seed", "method")
    welch = stats.ttest_ind(seeds["steady"], seeds["base"], equal_var=False).pvalue
    assert table["p_seeds"]["steady"] == pytest.approx(3 * welch)


@pytest.mark.parametrize(
    ("rivals", "answer"),
    [
        ({"far": runs(3, 3.1, 3.2), "further": runs(5, 5.1, 5.2)}, "near wins."),
        ({"far": runs(3, 3.1, 3.2), "same": runs(0.7, 0.5, 0.3)}, "near and same have the same"),
        ({"far": runs(3)}, "with one seed of far"),
        ({"erratic": runs(0.6, 4)}, "the seeds do not show"),
    ],
)
def test_the_winner_beats_every_other_method_whichever_is_the_reference(rivals, answer, study, tmp_path):
    result = raterseg.compare(study, tmp_path, predictions={**rivals, "near": runs(0.3, 0.5, 0.7)}, verbose=False)
    text = " ".join(verdict(result))
    assert answer in text.replace("same and near", "near and same")
    assert result.ranking.winner == (None if text.startswith("No clear winner.") else "near")
    assert (result.ranking.winner is None) == ("wins" not in answer)


def test_the_table_of_methods_by_raters_marks_the_best_and_has_the_raters_own_dice(study, tmp_path):
    result = raterseg.compare(study, tmp_path, predictions={"as-a": runs(0), "as-b": runs(1)}, verbose=False)
    [table] = [table for table in tables(result) if table.title == "Methods by raters"]
    apart = f"{np.mean([disc_dice(radius, radius + 1) for radius in RADII]):.3f}"
    assert [row[:3] for row in table.rows] == [
        ["as-a", "1.000", apart],
        ["as-b", apart, "1.000"],
        ["Other raters", apart, apart],
    ]
    assert [[isinstance(cell, Best) for cell in row[1:3]] for row in table.rows[:2]] == [[True, False], [False, True]]
    assert "8 images" in table.note
    assert "HD95, px" in raterseg.write_report(result, tmp_path).read_text()
    assert r"\textbf{1.000}" in (tmp_path / "tables.tex").read_text()


def test_a_folder_is_paired_with_a_trained_method_and_read_anew_each_time(cli, study, tmp_path):
    def write(error):
        for name, mask in runs(error)[0].items():
            save(tmp_path / f"tool/{name}.png", mask * np.uint8(7))

    write(5)
    flags = "--predictions", f"my_tool={tmp_path / 'tool'}", "--labels", "my_tool:foreground=7", "--verbose"
    done = cli("compare", study.location, "-o", tmp_path / "out", *flags)
    assert (done.code, "only hard masks for my_tool" in done.out) == (0, True)
    write(0)
    given = {"predictions": {"my_tool": tmp_path / "tool"}, "labels": {"my_tool": {"foreground": 7}}}
    result = raterseg.compare(study, tmp_path / "out", methods=["naive"], reference="my_tool", steps=2, **given, **TINY)
    raterseg.write_report(result, tmp_path / "out")
    alone = raterseg.evaluate_predictions(runs(0)[0], study).structures["foreground"].per_rater_dice
    ours, theirs = (row.measures["per_rater_dice"] for row in result.tests["test"]["foreground"].values())
    assert (theirs.mean.value, ours.difference.value) == pytest.approx((alone.value, ours.mean.value - alone.value))
    assert list(result.examples[0].views) == ["drawn masks", "naive", "my_tool"]
    assert "is clearly" not in (tmp_path / "out/report.md").read_text()
    assert r"my\_tool & " in (tmp_path / "out/tables.tex").read_text()
    assert json.loads((tmp_path / "out/metrics.json").read_text())["methods"]["my_tool"]["seconds"] is None


def test_slips_in_the_predictions_show_before_any_training(cli, study, tmp_path):
    folder = save(tmp_path / "tool/0.png", grey(disc())).parent
    for predictions, message in (
        ({"tool": folder}, "7 predictions cannot be found"),
        ({"naive": folder}, "empty or taken"),
        ({"tool": [folder, folder / "../tool"]}, "given twice"),
        ({"tool": [disc()] * 8}, "a dict of arrays by image name"),
    ):
        with pytest.raises(RatersegError, match=message):
            raterseg.compare(study, tmp_path / "out", methods=["naive"], predictions=predictions, **TINY)
    assert not (tmp_path / "out/runs").exists()
    assert "row's name" in cli("compare", study.location, "-o", tmp_path / "out", "--predictions", folder).err
    assert "nothing to compare" in cli("compare", study.location, "-o", tmp_path / "out").err


def test_folds_are_called_cross_validation(study, tmp_path):
    arrays = {str(index): disc(9) for index in range(8, 12)}
    result = raterseg.compare(study, tmp_path, predictions={"tool": arrays}, folds=2, verbose=False)
    page = raterseg.write_report(result, tmp_path).read_text()
    assert {row["test"] for name in ("table", "masks") for row in read_csv(tmp_path / f"{name}.csv")} == {result.split}
    assert (result.split, list(result.tests)) == ("cross-validation", ["test"])
    assert "2-fold cross-validation" in page
    assert "test split" not in page
    assert sorted(result.to_frame()["image"]) == sorted(arrays)


def test_names_stay_text_in_latex(tmp_path):
    names = ["[a]_b & 5% #1", r"*\input{x} $y^2$ ~<|>", "Zoë--x\n\nz"]
    text = latex([Table("t_1", ["AS²", "a|b"], [[name, "-0.1 ± 0.2"] for name in names], "95%\n\nof")])
    assert r"{[}a]\_b \& 5\% \#1 & $-$0.1 $\pm$ 0.2 \\" in text
    assert r"{*}\textbackslash{}input\{x\} \$y\textasciicircum{}2\$" in text
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("pdflatex or pdftotext is not on PATH.")
    document = (
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}" + f"\n{text}" + r"\end{document}"
    )
    (tmp_path / "paper.tex").write_text(document, encoding="utf-8")
    subprocess.run(["pdflatex", "-interaction=batchmode", "paper.tex"], cwd=tmp_path, check=True, capture_output=True)
    assert r"\input{x}" in subprocess.check_output(["pdftotext", "paper.pdf", "-"], cwd=tmp_path, encoding="utf-8")


def test_a_wide_table_is_divided_for_a_paper_and_loses_no_cell():
    cells = [f"0.{number}00 ± 0.001" for number in range(9)]
    text = latex(
        [Table("Wide", ["Method", *(f"Long heading number {n}" for n in range(9))], [["prism", *cells]], "A note.")]
    )
    rows = [line.split(" & ") for line in text.splitlines() if line.startswith("prism")]
    assert [len(row) for row in rows] == [6, 5]
    assert re.findall(r"0\.\d00", text) == [cell[:5] for cell in cells]
    assert (text.count("Wide, continued"), text.count("A note.")) == (1, 1)


def test_a_class_from_outside_is_compared_and_its_earlier_runs_are_pointed_out(study, tmp_path, monkeypatch):
    monkeypatch.setattr("raterseg.methods.registry._outside", {})

    class MyNaive(Naive):
        pass

    assert list(raterseg.compare(study, tmp_path, methods=[MyNaive], steps=1, **TINY).methods) == ["my-naive"]
    with pytest.warns(raterseg.RatersegWarning, match="my-naive are used again"):
        again = raterseg.compare(study, tmp_path, methods=["my-naive"], steps=1, **TINY)
    assert list(again.examples[0].views) == ["drawn masks", "my-naive"]


def test_other_tools_alone_need_no_training_images(study, tmp_path):
    given = {"near": runs(0.5), "far": runs(3)}
    whole = raterseg.compare(study, tmp_path / "whole", predictions=given, verbose=False)
    alone = raterseg.compare(study.subset("test"), tmp_path / "alone", predictions=given, verbose=False)
    assert alone.to_frame("masks").equals(whole.to_frame("masks"))


def test_masks_alone_are_refused_once_and_before_any_run(tmp_path):
    for name in ("ann/p1", "bob/p1", "ann/p2", "bob/p2"):
        save(tmp_path / f"in/{name}.png", grey(disc()))
    with pytest.raises(RatersegError, match=r"^[^\n]*training needs the images"):
        raterseg.compare(raterseg.scan(tmp_path / "in").data, tmp_path / "out", methods="naive", folds=2)
    assert not (tmp_path / "out").exists()


def test_one_seed_covers_the_images_only_and_one_patient_is_no_test(study, tmp_path):
    patient = study.with_cases(replace(case, linked_to="one") if case.split == "test" else case for case in study.cases)
    result = raterseg.compare(patient, tmp_path, predictions={"base": runs(3), "near": runs(0.5)}, verbose=False)
    assert result.to_frame("table")[["low", "difference_low", "p_value"]].isna().all(axis=None)
    page = raterseg.write_report(result, tmp_path).read_text()
    assert "not tested, with so few images" in page
    assert "cover the images only" in page
