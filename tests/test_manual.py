"""The manual's examples run. Only the network and the budget are made small."""

import re
import runpy
import shlex
import shutil
from functools import partial
from pathlib import Path

import pytest

import raterseg
from raterseg.methods import registry
from raterseg.web import server
from tests.helpers import TINY, read_csv, write_csv
from tests.surface import COMMANDS, REFERENCE, reference

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path for path in (*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md"))}
RUNNABLE = [
    "README",
    "tutorial",
    "audit",
    "check",
    "review",
    "fuse",
    "objects",
    "study",
    "training",
    "predict",
    "evaluate",
    "prism",
    "export",
    "compare",
    "research",
    "data",
    "python",
    "CHANGELOG",
]


def examples(page):
    """Each block of Python as text, and each raterseg command as its arguments."""
    for language, code in re.findall(r"```(\w+)\n(.*?)```", PAGES[page].read_text(), re.DOTALL):
        if language == "python":
            yield code
        for line in code.replace("\\\n", " ").splitlines() if language == "sh" else ():
            if "raterseg" in (words := shlex.split(line, comments=True)):
                yield words[words.index("raterseg") + 1 :]


@pytest.fixture
def workplace(tmp_path, synthetic, trained, monkeypatch):
    """The files that the examples speak of."""
    shutil.copytree(synthetic, tmp_path / "DATA")
    rows = [[*row.values()] for row in read_csv(synthetic / "manifest.csv")]
    rows = [[image, mask, rater.replace("careless", "ann"), split, "brush"] for image, mask, rater, split in rows]
    write_csv(tmp_path / "DATA/manifest.csv", [["image", "mask", "rater", "split", "tool"], *rows])
    for name in ("study", "my-masks"):
        shutil.copytree(synthetic, tmp_path / name, ignore=shutil.ignore_patterns("manifest.csv", "0[123]?.png"))
    for rater in ("careless", "jagged", "tight"):
        shutil.rmtree(tmp_path / "my-masks/masks" / rater)
    for name in ("images", "new-images"):
        shutil.copytree(tmp_path / "study/images", tmp_path / name)
    shutil.copytree(synthetic / "masks/tight", tmp_path / "other-tool")
    shutil.copytree(trained("prism")[0], tmp_path / "model")
    shutil.copy(synthetic / "images/039.png", tmp_path / "new.png")
    (tmp_path / "audit").mkdir()
    (tmp_path / "audit/redo.csv").write_text("mask\nmasks/tight/000.png\n")

    def small(function, *arguments, **asked):
        kept = {key: value for key, value in asked.items() if key not in ("minutes", "seeds")}
        return function(*arguments, **kept | TINY | {"steps": 1})

    def small_audit(function, *arguments, **asked):
        return small(function, *arguments, **asked) if asked.get("learn") else function(*arguments, **asked)

    for name, smaller in (("train", small), ("compare", small), ("audit_dataset", small_audit)):
        monkeypatch.setattr(raterseg, name, partial(smaller, getattr(raterseg, name)))
    monkeypatch.setattr(registry, "_outside", {})
    monkeypatch.setattr(server.uvicorn.Server, "run", lambda self, sockets: None)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.filterwarnings("ignore::raterseg.RatersegWarning")
@pytest.mark.parametrize(
    "page", [pytest.param(x, marks=[pytest.mark.slow] * (x in ("compare", "export"))) for x in RUNNABLE]
)
def test_the_examples_run(page, cli, workplace):
    found = list(examples(page))
    assert found
    for example in found:
        if isinstance(example, str):
            for made in re.findall(r', "(\w+)/"', example):
                shutil.rmtree(workplace / made, ignore_errors=True)
            exec(example, {})
        elif not any(word in ("RIGA/", "IMA++/") for word in example):
            if "-o" in example:
                shutil.rmtree(workplace / example[example.index("-o") + 1], ignore_errors=True)
            done = cli(*example)
            assert done.code == 0, (example, done.err)


@pytest.mark.parametrize("page", PAGES)
def test_every_command_parses_and_every_link_leads_somewhere(page):
    for name, *arguments in (example for example in examples(page) if isinstance(example, list)):
        COMMANDS[name].make_context(name, arguments)
    for link in re.findall(r"\]\(([^):]+)\)", PAGES[page].read_text()):
        target, _, anchor = link.partition("#")
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.is_file(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else []
        anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
        assert not anchor or anchor in anchors, link


def test_the_index_and_the_site_s_navigation_list_every_page():
    listed = set(re.findall(r"(\w+)\.md\)", PAGES["index"].read_text()))
    assert listed == set(PAGES) - {"index"}
    assert {*re.findall(r"(\w+)\.md", (ROOT / "mkdocs.yml").read_text()), "README"} == {*PAGES, "overview"}


def test_the_reference_is_that_of_the_commands():
    assert REFERENCE.read_text() == reference(), "Run: python -m tests.surface"
    for name in registry.METHODS:
        assert re.search(rf" {name}[,. ]", reference())
        assert f"`{name}`" in PAGES["methods"].read_text()


def test_the_tables_are_those_of_the_results(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    for path, text in runpy.run_path(str(ROOT / "benchmarks/tables.py"))["pages"]().items():
        assert "| cells |" in text
        assert path.read_text(encoding="utf-8") == text, "Run: python benchmarks/tables.py"
