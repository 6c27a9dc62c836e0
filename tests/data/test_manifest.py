"""Manifests and dataset.toml as people save them."""

import pickle
import unicodedata

import numpy as np
import pytest

import raterseg
from raterseg import RatersegError, RatersegWarning
from raterseg.data.manifest import read_manifest
from raterseg.storage.tables import read_table, write_table
from tests.helpers import disc, grey, noise, read_csv, save, write_study

CLEAN = "image,mask,rater,split\ni/a.png,m/1.png,Zoë,train\ni/a.png,m/2.png,NA,train\ni/é.png,m/3.png,01,val\n"
MEANING = [("a", "train", ["Zoë", "NA"]), ("é", "val", ["01"])]


@pytest.fixture
def load(tmp_path):
    for seed, name in enumerate("aé"):
        save(tmp_path / f"i/{name}.png", noise(seed))
    for number in (1, 2, 3):
        save(tmp_path / f"m/{number}.png", grey(disc(5 + number)))

    def load_text(content, config=""):
        (tmp_path / "manifest.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        (tmp_path / "dataset.toml").write_text(config)
        return raterseg.load_dataset(tmp_path)

    return load_text


def meaning(data):
    return [(case.name, case.split, [mask.rater for mask in case.annotations]) for case in data.cases]


SPELLINGS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "title": "Study 7, masks\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "other headings": CLEAN.replace("image,mask,rater", "Image,Mask Path,annotator"),
    "spaces": CLEAN.replace(",", " , "),
    "backslashes": CLEAN.replace("/", "\\"),
    "long split names": CLEAN.replace("val", "Validation").replace("train", "Training"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "other case in paths": CLEAN.replace("i/a.png", "I/A.PNG"),
    "split given once": CLEAN.replace("NA,train", "NA,"),
}


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=SPELLINGS)
def test_reads_as_the_clean_file_does(load, content):
    assert meaning(load(content)) == MEANING


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "Windows-1252"),
        (CLEAN + "i/a.png,m/1.png,Zoë,train\n", "counted once"),
        (CLEAN + "i/a.png,,Bo,train\n", "taken as absent"),
    ],
)
def test_reads_the_same_with_a_warning(load, content, message):
    with pytest.warns(RatersegWarning, match=message):
        assert meaning(load(content)) == MEANING


def test_similar_names_stay_apart(load):
    assert load(CLEAN.replace("NA", "1")).raters == ["01", "1", "Zoë"]
    with pytest.warns(RatersegWarning, match="'Zoë' and 'zoë' differ only in case"):
        assert len(load(CLEAN.replace("NA", "zoë")).raters) == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "The file is empty"),
        ("image,mask\n", "lists no masks"),
        (CLEAN.replace("mask", "outline"), "no header line"),
        (CLEAN.replace("val", "holdout"), "line 4: unknown split 'holdout'"),
        (CLEAN.replace(",val", ","), "line 4: the split is blank"),
        (CLEAN.replace("NA", "Doe, J"), "line 3: 5 cells"),
        (CLEAN.replace("Zoë", '"Zoë'), "line 2: a quotation mark"),
        (CLEAN.replace("split", "Rater"), "both stand for 'rater'"),
        (b"PK\x03\x04\x14\x00\xff", "workbook"),
        ("image,mask,group,split\ni/a.png,m/1.png,p,train\ni/é.png,m/2.png,p,test\n", "'p' is in more than one split"),
    ],
)
def test_a_bad_manifest_is_named_with_the_cause(load, content, message):
    with pytest.raises(RatersegError, match=rf"(?s)manifest\.csv.*{message}"):
        load(content)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("[structures\n", "not valid TOML"),
        ("[structure]\na = [1]", "Did you mean 'structures'"),
        ("invert = true", r"Put it under \[masks\]"),
        ("[structures]\na = [255]\nspacing = 1", "Move it to the top"),
        ("[structures]\na = [0]", "which is the background"),
        ("[structures]\na = [-1]", "mask values from 0"),
        ("spacing = 0", "millimetres per pixel"),
        ("spacing = true", "millimetres per pixel"),
        ('[masks]\ninvert = "no"', "true or false"),
        ("format_version = 2", "Upgrade raterseg"),
    ],
)
def test_a_bad_config_is_named_with_the_cause(load, config, message):
    with pytest.raises(RatersegError, match=rf"dataset\.toml.*{message}"):
        load(CLEAN, config)


def test_a_file_per_structure_leaves_the_others_absent(load):
    data = load("image,mask,rater,structure\ni/a.png,m/3.png,x,organ\ni/a.png,m/1.png,x,core\ni/é.png,m/2.png,x,core\n")
    assert data.structures.names == ("organ", "core")
    assert data.structures.nested == ((1, 0),)
    assert data.annotated(data.cases[1]).tolist() == [[False, True]]


def test_written_text_is_no_formula_and_reads_back(tmp_path):
    cells = ["=1+1", "-x", "@a", "'=quoted", "plain", "a,b", "Zoë"]
    write_table(tmp_path / "t.csv", ["name", "value"], [[cell, -1.5] for cell in cells])
    assert [row["name"][0] for row in read_csv(tmp_path / "t.csv")] == list("''''paZ")
    table = read_table(tmp_path / "t.csv", lambda header: header[0] == "name", "name")
    assert [row for _, row in table.rows] == [[cell, "-1.5"] for cell in cells]


def test_arrays_make_the_same_data_set_as_files(tmp_path):
    cases = [{"a": disc(5), "b": disc(7)}, {"b": disc(9)}]
    stored = raterseg.load_dataset(write_study(tmp_path, cases))
    given = raterseg.dataset_from_arrays([noise(0), noise(1)], cases)
    for first, second in zip(stored.cases, given.cases, strict=True):
        assert first.digest == second.digest
        assert np.array_equal(stored.read_masks(first), given.read_masks(second))
    with pytest.raises(RatersegError, match="2 images but 1 masks"):
        raterseg.dataset_from_arrays([noise(0), noise(1)], cases[:1])


def test_a_data_set_can_be_sent_to_another_process(load):
    assert meaning(pickle.loads(pickle.dumps(load(CLEAN)))) == MEANING


def test_masks_with_absolute_paths_are_named_without_the_folders_above(tmp_path):
    files = [tmp_path / name for name in ("study/m/1.png", "elsewhere/ann/1.png", "elsewhere/bob/1.png")]
    (manifest := tmp_path / "study/manifest.csv").parent.mkdir()
    manifest.write_text("case,mask\n" + "".join(f"a,{file}\n" for file in files))
    names = ["m/1.png", "elsewhere/ann/1.png", "elsewhere/bob/1.png"]
    assert [(row.mask, row.mask_name) for row in read_manifest(manifest)] == list(zip(files, names, strict=True))
