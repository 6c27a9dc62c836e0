"""What the words in a path hint at. They order the readings of a folder, and the pixels check them."""

import re
from collections.abc import Iterable
from functools import lru_cache

from raterseg.core.names import folded
from raterseg.data.manifest import split_name

IMAGE_WORDS = frozenset(
    {"image", "images", "img", "imgs", "raw", "photo", "photos", "orig", "original", "originals", "scan", "scans"}
)
MASK_WORDS = frozenset(
    {"mask", "masks", "label", "labels", "seg", "segs", "segmentation", "segmentations", "gt", "groundtruth", "truth"}
    | {"annotation", "annotations", "contour", "contours", "lesion", "manual"}
)
RATER_WORDS = frozenset({"rater", "annotator", "reader", "observer", "expert"})
PLAIN_WORDS = IMAGE_WORDS | MASK_WORDS
_FILLERS = PLAIN_WORDS | {"data", "tr", "ts", "ground"}
_WORK_WORDS = frozenset({"job", "task", "round", "session", "repeat", "pass", "attempt", "version", "v", "ann", "team"})
_DERIVED = """
    consensus staple majority mv vote votes fused fusion merged combined union intersection mean average avg median
    pred preds predicted prediction predictions ignore ignored fov color colour colored coloured vis viz preview overlay
    automatic nnunet backup copy flip flipped rotated augmented bbox boxes dilated eroded
"""
DERIVED_WORDS = frozenset(_DERIVED.split())
"""For a mask that a program made from others, or that marks where to look."""
REFERENCE_WORDS = frozenset({"gt", "truth", "groundtruth", "gold", "reference", "ref", "final"})
"""For a mask that may be a fusion, or an expert's own."""
_PEOPLE = """
    obs dr doc doctor physician clinician radiologist oncologist radiographer pathologist ophthalmologist resident
    student novice grader labeler labeller reviewer user person
"""
_STRUCTURES = """
    adrenal aorta artery atrium bladder body bone bowel brain brainstem breast bronchus canal cartilage cavity cervix
    chiasm cochlea colon cord cup cyst cytoplasm disc duodenum edema endo endocardium epi epicardium epithelium
    esophagus eye fat femur fovea gallbladder gland heart hippocampus kidney lacrimal larynx lens liver lumen lung
    macula mandible muscle myocardium necrosis nerve node nodule nuclei nucleus oar oedema oesophagus orbit pancreas
    parotid pituitary plaque prostate rectum retina rib sigmoid skin skull spinal spine spleen stomach stroma
    submandibular thyroid tibia trachea tumor tumour urethra uterus vein ventricle vertebra vertebrae vesicle vessel
"""
_PERSON_WORDS, _STRUCTURE_WORDS = RATER_WORDS | frozenset(_PEOPLE.split()), frozenset(_STRUCTURES.split())
_SIDES = frozenset({"l", "r", "lt", "rt", "left", "right"})
_TARGET_VOLUME = re.compile(r"[gcpi]tv[a-z]{0,2}")
_NUMBERED_PERSON = re.compile(r"(r|exp)\d+|(obs|rater|reader)[a-z]")
_NAMES_REMEMBERED = 4096
_GLUED = re.compile(rf"({'|'.join(PLAIN_WORDS)})(\d+)", re.IGNORECASE)
_PATIENT = re.compile(r"(patient|pat|pt|p|subject|subj|sub|case)[\W_]*\d+", re.IGNORECASE)
_PATIENT_FIRST = re.compile(r"(patient|pat|subject|subj|sub)[\W_]*\d+(?=[\W_]\w)", re.IGNORECASE)


def token_spans(name: str) -> list[tuple[int, int]]:
    """Where the parts of a name are: between separators, and on both sides of the join in `img001`."""
    spans = []
    for match in re.finditer(r"[^\s_\-.,()\[\]]+", name):
        middle = match.start() + glued.end(1) if (glued := _GLUED.fullmatch(match[0])) else None
        spans += [(match.start(), middle), (middle, match.end())] if middle else [match.span()]
    return spans


@lru_cache(_NAMES_REMEMBERED)
def tokens(name: str) -> tuple[str, ...]:
    return tuple(folded(name[start:end]) for start, end in token_spans(name))


@lru_cache(_NAMES_REMEMBERED)
def words(name: str) -> frozenset[str]:
    """The runs of letters, with `RawImages` as two. `ImageJ` is a tool, and says nothing of images."""
    return frozenset(word.lower() for word in re.findall(r"ImageJ(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name))


def split_in(names: Iterable[str]) -> str | None:
    """The one split that these folder names speak of."""
    found = {split for name in names for word in words(name) if (split := split_name(word))}
    return found.pop() if len(found) == 1 else None


def patient_in(folders: Iterable[str], name: str) -> str | None:
    """A folder such as `patient7`, or the beginning of a name such as `subject7_slice2`."""
    beginning = _PATIENT_FIRST.match(name)
    return next(filter(_PATIENT.fullmatch, folders), beginning[0] if beginning else None)


@lru_cache(_NAMES_REMEMBERED)
def are_apart(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    """Whether these two paths' folders are those of different patients, or of different splits."""
    splits = {split_in(first), split_in(second)}
    patients = [
        {(match[1].lower(), int(re.sub(r"\D", "", match[0]))) for match in map(_PATIENT.fullmatch, folders) if match}
        for folders in (first, second)
    ]
    same_words = {word for word, _ in patients[0]} & {word for word, _ in patients[1]}
    return (len(splits) == 2 and None not in splits) or (bool(same_words) and patients[0].isdisjoint(patients[1]))


def are_siblings(first: str, second: str) -> bool:
    """Whether two folders differ only in their numbers, as `site1` and `site2` do, and are no raters' or tools'."""
    if first == second or without_numbers(first) != without_numbers(second):
        return False
    return not (is_rater_like(first) or words(first) & _WORK_WORDS or is_filler(re.sub(r"\d", "", first) or "0"))


@lru_cache(_NAMES_REMEMBERED)
def is_filler(part: str) -> bool:
    """As `images` and `labelsTr` are, which name no case and no rater."""
    return not any(letter.isdigit() for letter in part) and part.isascii() and words(part) <= _FILLERS


def is_rater_like(name: str) -> bool:
    """As `obsA`, `r2` and `oncologist` are."""
    return bool(_known(name, _PERSON_WORDS)) or any(map(_NUMBERED_PERSON.fullmatch, tokens(name)))


def is_structure_like(name: str) -> bool:
    """As `GTVp` and `Parotid-Lt` are."""
    return bool(structure_words(name))


def structure_words(name: str) -> frozenset[str]:
    """With the side of the body, if there are any."""
    found = _known(name, _STRUCTURE_WORDS) | set(filter(_TARGET_VOLUME.fullmatch, re.findall("[a-z]+", folded(name))))
    return frozenset(found and found | (words(name) & _SIDES))


def is_side(name: str) -> bool:
    return folded(name) in _SIDES


def without_numbers(name: str) -> str:
    """Equal for `patient1` and `patient12`."""
    return re.sub(r"\d+", "0", name)


def _known(name: str, vocabulary: frozenset[str]) -> set[str]:
    return {form for word in words(name) for form in (word, word.removesuffix("s")) if form in vocabulary}
