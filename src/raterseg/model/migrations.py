"""Bringing stored models and checkpoints up to date. Names and numbers are those of each format, and never change."""

import hashlib
import json
import re
from collections.abc import Mapping
from functools import partial
from pathlib import PureWindowsPath
from typing import Any

import safetensors.torch
from torch import Tensor

from raterseg.core.digest import named
from raterseg.core.names import composed
from raterseg.io.pictures.labels import parse_label
from raterseg.model.known_images import salt_of, salted
from raterseg.nn.encoder import encoder_strides
from raterseg.storage.stored import Document

_WIDTH_AT_STRIDE = {16: 96, 8: 64, 4: 48}
_KEYS = {"slow_rate": "encoder_lr", "rate": "lr", "largest_gradient": "max_grad_norm"}
_TENSORS = (
    (r"^(members\.\d+\.)(?!backbone)", r"\1backbone."),
    (r"^encoder\.", "unet.encoder."),
    (r"(backbone|segmenter)\.(?=readout)", ""),
    (r"(backbone|segmenter)\.", "unet."),
    (r"readout\.", "head."),
    (r"own_ups\.", "query_ups."),
)
_OF_NOTHING = 1e5
"""An area relative to an empty consensus was stored as a million times its pixels."""
_LATER_OPTIONS: dict[str, dict[str, object]] = {
    "prism": {
        "consensus_dice_weight": 2.0,
        "plausibility": 0.0,
        "style_margin": 0.0,
        "levelling": False,
        "fit_raters": False,
        "blend_styles": False,
    },
    "mv-unet": {"dice_on_empty": True},
    "thresholds": {"dice_on_empty": True},
}
"""What these methods did before they had the option."""


def _card_from_1(card: Document) -> Document:
    settings, stored = card["settings"], card["preprocessing"]
    training, slicing, is_tab = dict(settings["training"]), stored["geometry"].get("slicing"), card["method"] == "tab"
    strides = encoder_strides(settings["encoder"], 32 if is_tab else 16)
    widths = [] if is_tab else [_WIDTH_AT_STRIDE.get(stride, 16) for stride in strides]
    network = {"dimensions": 2, "channels": len(stored["mean"]), "strides": strides, "widths": widths}
    if slicing:
        images = {"dimensions": 3, "channels": 1, "neighbours": 1, "intensities": [slicing["window"] or "percentiles"]}
    else:
        channels = len(stored["mean"])
        images = {"dimensions": 2, "channels": channels, "neighbours": 0, "intensities": ["bit-depth"] * channels}
    images |= {"plane": 0, "spacing": None, "least_peak": min(stored["mean"])} | (slicing or {})
    return card | {
        "options": _LATER_OPTIONS.get(card["method"], {}) | settings["options"],
        "network": network | {"encoder": settings["encoder"]},
        "members": settings["members"],
        "preprocessing": stored | stored["geometry"] | images,
        "training": {
            "raterseg": training.pop("raterseg"),
            "asked": training.pop("asked"),
            "chosen": {_KEYS.get(key, key): value for key, value in training.items()} | {"muon_lr": 0.0},
        },
        "habits": [habit | ({"area": None} if habit["area"] > _OF_NOTHING else {}) for habit in card["habits"]],
    }


def _card_from_2(card: Document) -> Document:
    measured = ("habits", "style_worth", "ranges", "blends", "cuts", "quality", "familiar")
    salt, training = salt_of(image["digest"] for image in card["split"]), card["training"]
    images = [
        {
            "pixels": salted(salt, image["digest"]),
            "keys": [
                salted(salt, key) for key in (image["digest"], image["group"] and f"group {image['group']}") if key
            ],
            "split": image["split"],
            "masks": salted(salt, image["masks"]),
        }
        for image in card["split"]
    ]
    names = {name: PureWindowsPath(path).name for name, path in _paths(card).items()}  # it knows both separators
    return card | {
        "calibration": {key: card[key] for key in measured if key in card},
        "known": {"salt": salt, "images": images},
        "training": training | {"asked": training["asked"] | names},
    }


def _paths(card: Document) -> dict[str, str]:
    asked = card["training"]["asked"]
    return {name: asked[name] for name in ("exclude", "decisions", "from_model", "encoder_weights") if asked.get(name)}


CARD_MIGRATIONS = (_card_from_1, _card_from_2)


def _run_from(version: int, header: Document) -> Document:
    if version == 1:
        header["position"]["best_score"] = max(header["position"]["best_score"], -1.0)  # it began at minus infinity
    if version == 2:
        header["paths"] = _paths(header["card"])
    return header | {key: header[key] and CARD_MIGRATIONS[version - 1](header[key]) for key in ("card", "best")}


RUN_MIGRATIONS = tuple(partial(_run_from, version) for version in range(1, len(CARD_MIGRATIONS) + 1))
"""Of the header of `resume.safetensors`, which holds two cards."""


def tensors_from_1(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A network's weights, or its optimiser's state, whose names begin alike."""
    for old, new in _TENSORS:
        tensors = {re.sub(old, new, name): tensor for name, tensor in tensors.items()}
    return dict(tensors)


def fingerprint_of_1(card: Document, weights: Mapping[str, Tensor]) -> str:
    """As it was taken of a loaded model, whose accents had been composed."""
    card = json.loads(composed(json.dumps(card, ensure_ascii=False)))
    structures = {key: _tuples(value) for key, value in card["structures"].items()}
    structures["labels"] = tuple(tuple(map(parse_label, labels)) for labels in structures["labels"])
    structures["background"] = tuple(map(parse_label, structures["background"]))
    stored, sizes = card["preprocessing"], card["preprocessing"]["geometry"]
    cut = sizes.get("slicing") and named("Slicing", **{key: _tuples(x) for key, x in sizes["slicing"].items()})
    geometry = named("Geometry", input_shape=tuple(sizes["input_shape"]), patch_scale=sizes["patch_scale"], slicing=cut)
    statistics = {key: tuple(map(float, stored[key])) for key in ("mean", "std")}
    content = (
        card["method"],
        tuple(card["variants"]),
        tuple(named("PersonalStyle", **style) for style in card["personal"]),
        named("Structures", **structures),
        named("Preprocessing", geometry=geometry, **statistics, apply_exif=stored["apply_exif"]),
    )
    return hashlib.sha256(repr(content).encode() + safetensors.torch.save(dict(weights))).hexdigest()[:32]


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
