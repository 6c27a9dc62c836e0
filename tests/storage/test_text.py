"""Text in the encodings that people save it in, and the files that raterseg reads back."""

import json
import sys
import zipfile
from dataclasses import dataclass

import pytest

from raterseg import RatersegError, RatersegWarning
from raterseg.core.names import safe_names
from raterseg.storage.stored import StoredFormat
from raterseg.storage.text import read_text

TEXTS = ["image,mask,rater\nä.png,ö.png,Zoë\n", "ÄÖÜ.png\nb.png\n", "image,rater\n1,a\u200bb\xa0\n2,Иван\n3,李明\n"]


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_unicode_is_read_in_any_encoding(tmp_path, text, encoding):
    (tmp_path / "a.csv").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read_text(tmp_path / "a.csv") == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TEXTS[0], "cp1252"),
        (TEXTS[1], "cp1252"),
        ("a,b\n" * 100_000 + "€,José\n", "cp1252"),
        ("image,mask,rater\n1.png,2.png,Иванов\n1.png,3.png,Петрова\n", "cp1251"),
        ("image,mask,rater\n1.png,2.png,王医生\n1.png,3.png,李明\n", "gbk"),
    ],
    ids=["short", "dense", "late", "cyrillic", "chinese"],
)
def test_a_windows_code_page_is_read_and_named(tmp_path, text, encoding):
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    with pytest.warns(RatersegWarning, match="is not UTF-8 and was read as"):
        assert read_text(tmp_path / "a.csv") == text


def test_a_workbook_is_no_text(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.csv", "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
    with pytest.raises(RatersegError, match=r"a\.csv: this is not a text file. Save a workbook as 'CSV UTF-8'"):
        read_text(tmp_path / "a.csv")


@dataclass(frozen=True)
class Note:
    names: tuple[str, ...]
    count: int


FORMAT = StoredFormat(Note, (lambda old: {"names": [old["name"]]}, lambda old: old | {"count": len(old["names"])}))


def test_stored_names_come_back_exactly_as_written(tmp_path):
    note = Note(("e\u0301", "\u00e9", "a\ufeffb", "a\rb"), 4)
    FORMAT.write(tmp_path / "note.json", note)
    assert FORMAT.read(tmp_path / "note.json") == note


@pytest.mark.parametrize("old", [{"format_version": 1, "name": "a"}, {"format_version": 2, "names": ["a"]}])
def test_an_older_file_passes_through_each_later_migration(tmp_path, old):
    assert FORMAT.parse(old, tmp_path) == Note(("a",), 1)


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ({"format_version": 1}, "damaged .'name' is missing"),
        ({"format_version": 3, "names": [1], "count": 1}, r"damaged .names\.0: Input should be a valid string"),
        ({"format_version": 4}, "reads up to 3. Upgrade"),
        ([], "no valid format_version"),
    ],
)
def test_a_damaged_or_newer_file_is_named(tmp_path, stored, message):
    (tmp_path / "note.json").write_text(json.dumps(stored))
    with pytest.raises(RatersegError, match=rf"note\.json: .*{message}"):
        FORMAT.read(tmp_path / "note.json")


def test_a_name_that_the_locale_cannot_spell_still_gets_a_folder_of_its_own(monkeypatch):
    monkeypatch.setattr(sys, "getfilesystemencoding", lambda: "ascii")
    assert safe_names(["王医生", "李医生", "Zoë"]) == {"王医生": "___", "李医生": "___-2", "Zoë": "Zo_"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("control", "\x0b\x0c\x1b")
def test_a_pasted_control_character_leaves_a_short_file_text(tmp_path, encoding, control):
    text = f"rater,note\nZoë,a{control}b\n"
    (tmp_path / "a.csv").write_text(text, encoding)
    assert read_text(tmp_path / "a.csv") == text
