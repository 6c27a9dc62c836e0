"""`fuse` with a model: each rater's habit is taken out, and the model counts as one more opinion."""

from dataclasses import asdict
from functools import lru_cache

import numpy as np
from scipy.special import expit

from raterseg.core.crops import Crop, box_around
from raterseg.core.errors import RatersegError, argument, counted, warn
from raterseg.data.cases import Case, rater_indices
from raterseg.data.dataset import Dataset
from raterseg.data.masks.structure_masks import StructureMasks
from raterseg.data.matching import match_structures
from raterseg.fusion.fuse import PathLike
from raterseg.fusion.midway import split_ties
from raterseg.fusion.refinement import Refinement
from raterseg.fusion.rules import check_method
from raterseg.inference.model import Model, as_model
from raterseg.labelling.blending import FEWEST_GROUPS, Contours, Trials
from raterseg.labelling.opinions import Opinions, try_blends
from raterseg.metrics.agreement import vote_share
from raterseg.model.calibration.blend import Blend

_METHODS = ("midway", "majority", "staple", "staple-pooled")
_MOST_TRIED = 48


class ModelOpinion:
    def __init__(self, model: Model | PathLike, method: str) -> None:
        check_method(method)
        if method not in _METHODS:
            raise RatersegError(
                f"A model moves masks towards the consensus, which {argument('method', method)} does not seek. "
                f"Drop {argument('model')}, or choose from: {', '.join(_METHODS)}."
            )
        self._splits_ties = method == "midway"
        self._model = as_model(model).with_spread(1)

    def refinement(self, data: Dataset) -> Refinement:
        model = self._model
        data.require_images(argument("model"))
        model.check_suits(data)
        channels = match_structures(data, model.structures)
        blends = self._earned(data, channels)
        by_name = {data.structures.names[structure]: blends[channel] for structure, channel in channels.items()}
        warn(" ".join(_told(name, blend) for name, blend in by_name.items()))

        @lru_cache(maxsize=1)
        def opinions_on(case: Case) -> Opinions | None:
            prediction = next(model.predictor.predict_all([data.read_image(case)]))
            return None if prediction.unfamiliar else Opinions(prediction, channels)

        def refine(case: Case, drawn: StructureMasks, scores: Crop) -> Crop | None:
            blend = blends[channels[drawn.structure]] if drawn.structure in channels else Blend()
            opinions = opinions_on(case) if (blend.habit or blend.weight) and not drawn.ignored else None
            return _blended(case, drawn, scores, opinions, blend, self._splits_ties) if opinions else None

        return Refinement(refine, model.fingerprint, {"blends": {name: asdict(x) for name, x in by_name.items()}})

    def _earned(self, data: Dataset, channels: dict[int, int]) -> list[Blend]:
        """On this data's images that the model did not learn from, unless the model has a record on more."""
        model = self._model
        stored = model.card.calibration.blends or [Blend()] * len(model.structures)
        seen = set(model.card.known.among(data, "train"))
        cases = [
            case
            for case in data.cases
            if len(set(rater_indices(case.annotations))) > 1
            and case not in seen
            and not any(mask.settled for mask in case.annotations)
        ]
        cases = [cases[index] for index in np.random.default_rng(0).permutation(len(cases))[:_MOST_TRIED]]
        if len({case.unit for case in cases}) <= min(blend.groups for blend in stored):
            return list(stored)
        trials = [Trials() for _ in model.structures]
        for case, prediction in zip(cases, model.predictor.predict_all(map(data.read_image, cases)), strict=True):
            try_blends(trials, case, data.structure_masks(case, channels), Opinions(prediction, channels))
        return [max(old, new.best(), key=lambda blend: blend.groups) for old, new in zip(stored, trials, strict=True)]


def _blended(
    case: Case, drawn: StructureMasks, scores: Crop, opinions: Opinions, blend: Blend, splits_ties: bool
) -> Crop | None:
    raters, consensus = rater_indices(drawn.annotations), opinions.of(None, drawn.structure)
    habitual = [opinions.of(mask.rater, drawn.structure) for mask in drawn.annotations]
    box = box_around(habitual, case.shape)
    share = Crop(vote_share(np.stack([crop.within(box) for crop in habitual]), raters), box, case.shape)
    # The habit includes whatever the rule makes of a tie.
    expected = Crop((split_ties(share, case.grid.spacing) if splits_ties else share.values) > 0.5, box, case.shape)
    contours = Contours(Crop(scores.values > 0.5, scores.box, case.shape), expected, consensus, case.grid.spacing)
    trust = blend.trust(contours.dice)
    if not (contours.can_move and trust):
        return None
    distances = contours.distances(trust * blend.habit, trust * blend.weight, len(set(raters)))
    return Crop(expit(2 * distances).astype(np.float32), contours.box, case.shape)


def _told(structure: str, blend: Blend) -> str:
    images = counted(blend.groups, "held-out image")
    if blend.groups < FEWEST_GROUPS:
        return (
            f"{structure}: the model is not used, as it has only {images} with two raters' masks to prove itself on. "
            f"Include {FEWEST_GROUPS} or more that it was not trained on, such as its test images."
        )
    if not (blend.habit or blend.weight):
        return f"{structure}: the model is not used, as it brought no clear gain on {images}."
    return (
        f"{structure}: {blend.habit:.0%} of each rater's bias is taken out, and the model counts as {blend.weight:g} "
        f"of a rater. On {images} that raised a single mask's Dice with the other raters by {blend.gain:.3f}."
    )
