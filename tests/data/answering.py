"""Answering the questions of loading as a user would: by pasting the printed lines into `dataset.toml`."""

import re
import tomllib
from pathlib import Path

import pytest
import tomlkit

import raterseg


def question(data, found):
    """From each printed condition to its lines."""
    with pytest.raises(raterseg.RatersegError, match=found) as refusal:
        raterseg.load_dataset(data)
    return dict(re.findall(r"^(If .*), put this in dataset\.toml:((?:\n    .*)+)", str(refusal.value), re.MULTILINE))


def answered(data, found, condition):
    """The data set under the lines that are offered for this condition. The file is then put back."""
    [lines] = [lines for when, lines in question(data, found).items() if condition in when]
    file = (Path(data) if Path(data).is_dir() else Path(data).parent) / "dataset.toml"
    before = file.read_text() if file.exists() else ""
    file.write_text(tomlkit.dumps(_merged(tomllib.loads(before), tomllib.loads(lines))))
    try:
        return raterseg.load_dataset(data)
    finally:
        file.write_text(before)


def _merged(old, new):
    return old | {
        key: _merged(old.get(key, {}), value) if isinstance(value, dict) and key != "values" else value
        for key, value in new.items()
    }
