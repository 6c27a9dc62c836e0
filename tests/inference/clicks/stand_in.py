"""A flood fill in SAM's place, so that tests of clicks need no weights."""

import numpy as np
import torch
from scipy import ndimage

from raterseg.inference.clicks import outline, sam


class FloodFill:
    """The object is the bright parts that are clicked, or without a click those in the box."""

    def __init__(self):
        self.encoded = []

    def encode(self, picture):
        self.encoded.append(picture.shape[:2])
        return [torch.from_numpy(picture.mean(axis=2) > 127)]

    def decode(self, encoding, box, points, is_inside, earlier):
        bright = encoding[0].numpy()
        if box is not None:
            first, last = (box * bright.shape).round().astype(int).clip(0)
            in_box = np.zeros_like(bright)
            in_box[first[0] : last[0], first[1] : last[1]] = True
            bright = bright & in_box
        if box is None:
            parts, _ = ndimage.label(bright)
            bright = bright & np.isin(parts, parts[*(points[is_inside] * bright.shape).astype(int).T])
        return torch.from_numpy(np.where(bright, 5.0, -5.0))


def use_stand_in(monkeypatch):
    stand_in = FloodFill()
    monkeypatch.setattr(sam, "load_sam", lambda: stand_in)
    outline._slot.cache_clear()
    return stand_in
