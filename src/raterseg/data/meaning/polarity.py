"""Masks that are dark objects on white."""

from raterseg.core.errors import argument, counted, some
from raterseg.data.config import DatasetConfig
from raterseg.data.masks.survey import Surveyed
from raterseg.data.questions import Question, Settings, ask
from raterseg.io.pictures.labels import label_text

_NEARLY_ALL = 0.8


def check_polarity(origin: str, masks: Surveyed, config: DatasetConfig) -> None:
    """A border of foreground is suspect in nearly all masks, in all of a rater's, or beside a mask that has none."""
    drawn = [(row, facts) for row, facts in masks if facts.lossy or len(facts.classes) > 1]
    framed = {row: facts.border for row, facts in drawn if facts.border not in (None, *config.background)}
    if config.invert is not None or not framed:
        return
    is_binary, border = all(facts.on_off for _, facts in masks), next(iter(framed.values())) or 0
    raters = {row.rater for row in framed}
    answer: Settings | str
    condition, doubtful = "If they are dark objects on white", {}
    if len(framed) >= _NEARLY_ALL * len(drawn):
        answer = {"masks": {"invert": True} if is_binary else {"background": [label_text(border)]}}
        condition += f", give {argument('invert_masks', True)}. Or" * is_binary
    elif is_binary and None not in raters and len(framed) == sum(row.rater in raters for row, _ in drawn):
        answer = {"raters": {row.rater: {"values": {0: white, white: 0}} for row, white in framed.items()}}
    else:
        plain = {(row.case_key, row.structure) for row, facts in drawn if facts.border in config.background}
        doubtful = {row: "looks inverted" for row in framed if (row.case_key, row.structure) in plain}
        if not doubtful:
            return
        answer = "invert those files"
    examples = some(row.mask_name for row in doubtful or framed)
    found = f"The border is foreground in {len(doubtful or framed):,} of {counted(len(drawn), 'mask')} ({examples})."
    ask(origin, [Question(found, {condition: answer, "If they are right": {"masks": {"invert": False}}}, doubtful)])
