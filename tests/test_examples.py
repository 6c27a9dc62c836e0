"""The programs in `examples/` run and learn. Only their networks and budgets are made small."""

import ast
import json
import runpy
from pathlib import Path

import nbformat
import numpy as np
import pytest

import raterseg
from raterseg.methods import registry
from tests.helpers import TINY

EXAMPLES = Path(__file__).parents[1] / "examples"


def consensus_dice(report):
    raters = json.loads((report / "metrics.json").read_text())["structures"]["foreground"]["raters"]
    return np.mean([rater["consensus_dice"]["value"] for rater in raters])


@pytest.mark.slow
def test_the_new_method_learns_the_raters_levels(synthetic, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(registry, "_outside", {})
    runpy.run_path(EXAMPLES / "new_method.py")["main"](synthetic, tmp_path, steps=40, **TINY)
    assert "rater-levels" in Path(capsys.readouterr().out.strip()).read_text()
    drawn = raterseg.load_model(tmp_path / "runs/rater-levels/seed-0/model").predict(synthetic / "images/039.png")
    assert 0 < 1.1 * drawn.variants["tight"].sum() < drawn.variants["loose"].sum()


@pytest.mark.slow
def test_the_monai_loop_learns_pictures(synthetic, tmp_path):
    runpy.run_path(EXAMPLES / "monai_loop.py")["main"](raterseg.load_dataset(synthetic), tmp_path, epochs=8)
    assert consensus_dice(tmp_path) > 0.75


def test_the_monai_loop_learns_volumes(tmp_path):
    rng, images, masks = np.random.default_rng(0), [], []
    for depth in range(14, 20):
        distance = np.linalg.norm(np.indices((depth, 16, 16)).T - rng.integers(6, 10, 3), axis=-1).T
        images.append(raterseg.Image.from_array((distance < 5) + rng.normal(0, 0.3, distance.shape), spacing=(2, 1, 1)))
        masks.append({"tight": distance < 4.5, "loose": distance < 5.5, "even": distance < 5})
    data = raterseg.dataset_from_arrays(images, masks, splits=["train"] * 4 + ["test"] * 2)
    runpy.run_path(EXAMPLES / "monai_loop.py")["main"](data, tmp_path, epochs=50, patch=16)
    assert consensus_dice(tmp_path) > 0.75


def test_the_notebook_runs_and_shows_its_results(monkeypatch):
    notebook = nbformat.read(EXAMPLES / "tour.ipynb", as_version=4)
    nbformat.validate(notebook)
    train, names, shown = raterseg.train, {}, []
    monkeypatch.setattr(raterseg, "train", lambda data, **_: train(data, steps=40, **TINY))
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        *statements, last = ast.parse(cell.source).body
        exec(ast.unparse(statements), names)
        shown.append(eval(ast.unparse(last), names))
    data, audit, table, _, prediction, scores = shown
    assert table[["image", "rater"]].iloc[0].tolist() == ["image-7", "even"]
    assert all("data:image/jpeg" in result._repr_html_() for result in (audit, scores))
    assert prediction._repr_png_().startswith(b"\x89PNG")
    assert scores.structures["foreground"].per_rater_dice.value > 0.6
    assert max(len(repr(result)) for result in (data, audit, names["model"], prediction, scores)) < 200


def test_the_benchmarks_import_only_what_exists():
    for script in (EXAMPLES.parent / "benchmarks").glob("*.py"):
        for node in ast.walk(ast.parse(script.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("raterseg"):
                exec(ast.unparse(node), {})
