"""The docstrings are whole, their examples run, and `docs/python.md` is made from them."""

import doctest
import inspect
import shutil
from functools import partial

import numpy as np
import pytest
import torch

import raterseg
from raterseg.methods import registry
from tests.helpers import TINY
from tests.public import public_names
from tests.python_reference import PAGE, arguments, documented, entries, python_reference, sections

DOCUMENTED = dict(documented())


def test_the_page_is_that_of_the_docstrings():
    assert PAGE.read_text() == python_reference(), "Run: python -m tests.surface"


def test_every_function_has_its_arguments_its_result_and_an_example():
    """A method's example may be that of its class."""
    lacking, names = [], dict(public_names())
    for name, public in DOCUMENTED.items():
        said = sections(public.__doc__)
        needed = {""}
        if inspect.isfunction(public):
            needed |= {"Returns"} if inspect.signature(public).return_annotation is not None else set()
            needed |= {"Example"} if name in names else set()
            lacking += [f"{name}: {key}" for key, text in arguments(public).items() if not text]
            lacking += [f"{name}: takes no {key}" for key in entries(said.get("Args", "")) - arguments(public).keys()]
        lacking += [f"{name}: {key or 'a summary'}" for key in needed if not said.get(key)]
    assert not lacking, "\n".join(lacking)


@pytest.mark.filterwarnings("ignore::raterseg.RatersegWarning")
@pytest.mark.parametrize("name", [name for name, public in DOCUMENTED.items() if ">>>" in (public.__doc__ or "")])
def test_the_example_runs(name, tmp_path, synthetic, trained, monkeypatch):
    example = doctest.DocTestParser().get_doctest(
        DOCUMENTED[name].__doc__, {"raterseg": raterseg, "np": np, "torch": torch}, name, None, None
    )
    code = "".join(line.source for line in example.examples)
    folders = {"study": synthetic, "images": synthetic / "images", "other-tool": synthetic / "masks/tight"}
    for folder, source in (folders | ({"model": trained("prism")[0]} if '"model' in code else {})).items():
        if folder in code:
            shutil.copytree(source, tmp_path / folder)
    shutil.copy(synthetic / "images/039.png", tmp_path / "new.png")

    def small(function, *given, **asked):
        return function(*given, **{key: asked[key] for key in asked if key != "minutes"} | TINY | {"steps": 1})

    for function in ("train", "compare"):
        monkeypatch.setattr(raterseg, function, partial(small, getattr(raterseg, function)))
    monkeypatch.setattr(registry, "_outside", {})
    monkeypatch.chdir(tmp_path)
    assert doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(example).failed == 0
