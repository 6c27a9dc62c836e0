"""What is wrong with a data set's files, to be said in one go."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from raterseg.core.arrays import Shape
from raterseg.core.errors import RatersegError, argument, counted, listed, some, warn
from raterseg.core.names import folded
from raterseg.core.sources import UnreadableError, bare_case, file_of
from raterseg.data.config import CONFIG_NAME, DatasetConfig
from raterseg.data.manifest import Row
from raterseg.data.masks.reader import size_text
from raterseg.data.masks.survey import ImageFacts, MaskFacts, Surveyed
from raterseg.data.meaning.polarity import check_polarity
from raterseg.data.questions import Answers, Question
from raterseg.io.volumes.placing import GridError

_MISMATCHES_SHOWN = 8
_TRANSPOSE = "A transposed mask has its rows and columns swapped. Swap them back (`mask.T`), and save it again."
_STRETCHING = "That stretches a mask with other proportions. One that was cropped needs its margins back instead."


@dataclass
class Problems:
    config: DatasetConfig
    broken: list[str] = field(default_factory=list)
    mismatches: list[str] = field(default_factory=list)
    """Of masks with their image's size or grid."""
    reasons: dict[Row, str] = field(default_factory=dict)
    """Why each mask cannot be used."""
    _fixes: dict[str, None] = field(default_factory=dict)
    _readable: Surveyed = field(default_factory=list)
    _rotated: list[str] = field(default_factory=list)
    _stretched: list[str] = field(default_factory=list)
    _names: dict[tuple[str, ...], Row] = field(default_factory=dict)
    _channels: dict[Row, int] = field(default_factory=dict)

    def note_image(self, row: Row, image: ImageFacts) -> None:
        self._rotated += [_image_name(row)] * image.rotated
        if image.channel_names:
            self._names.setdefault(tuple(map(folded, image.channel_names)), row)
        is_grey_picture = image.channels == 1 and image.grid.dimensions == 2
        self._channels[row] = 3 if is_grey_picture else image.channels

    def add_unreadable_image(self, row: Row, cause: str) -> None:
        self.broken.append(f"{row.where}: {_image_name(row)}: {cause}")

    def add_unreadable_mask(self, row: Row, error: UnreadableError, image: ImageFacts | None) -> None:
        self.reasons[row] = error.cause
        if not (image and isinstance(error, GridError)):
            self.broken.append(f"{row.where}: {_mask_name(row)}: {error.cause}")
            return
        self.mismatches.append(f"{_about(row)} has {error.found}, but {_image_name(row)} has {image.grid}")
        self._suggest_resizing()
        if error.found.shape == image.grid.shape:
            self._suggest("If the mask's header is wrong and its voxels line up,", "ignore_geometry = true", "masks")

    def fits(self, row: Row, mask: MaskFacts, image: ImageFacts | None) -> bool:
        """Whether a mask that could be read can be put on its image."""
        self._readable.append((row, mask))
        self._rotated += [row.mask_name] * mask.rotated
        if not image or mask.shape == image.grid.shape:
            return bool(image)
        shape = image.grid.shape
        is_scaled = _same_proportions(mask.shape, shape)
        is_transposed = mask.shape == shape[::-1] or (not is_scaled and _same_proportions(mask.shape, shape[::-1]))
        if self.config.resize and mask.shape != shape[::-1]:
            self._stretched += [] if is_scaled else [row.mask_name]
            return True
        sizes = f"{_about(row)} is {size_text(mask.shape)} but {_image_name(row)} is {size_text(shape)}"
        self.reasons[row] = f"is {size_text(mask.shape)}, and its image is {size_text(shape)}"
        self.mismatches.append(sizes + ": it is transposed or turned" * is_transposed)
        if not is_transposed:
            self._suggest_resizing()
            self._fixes |= {} if is_scaled else {_STRETCHING: None}
        elif image.rotated or mask.rotated:
            setting = f"apply_exif = {str(not self.config.apply_exif).lower()}"
            self._suggest("An EXIF orientation turns one of them. To change that,", setting, "images")
        else:
            self._fixes[_TRANSPOSE] = None
        return False

    def odd_channels(self, dimensions: int) -> set[object]:
        """The images whose channels are not those of most. Grey and colour pictures go together."""
        usual = Counter(self._channels.values()).most_common(1)[0][0] if self._channels else 3
        odd = [row for row, count in self._channels.items() if count != usual]
        for row in odd:
            most = "grey or RGB" if (usual, dimensions) == (3, 2) else counted(usual, "channel")
            self.add_unreadable_image(row, f"has other channels than most images, which have {most}. Save all alike")
        if len(set(map(frozenset, self._names))) > 1 and not odd:
            places = {(name, place) for names in self._names for place, name in enumerate(names)}
            if len(places) > len(dict(places)):
                raise RatersegError(
                    f"The images' channels differ in their names and in their order ({self._namings()}), so they "
                    "cannot be matched. Give all images the same names, or the same order."
                )
        if usual != 3 and dimensions == 2 and not self._names:
            warn(f"The images have {usual} channels. Their files call none of them alpha, so all are used.")
        return {row.case_key for row in odd}

    def channel_names_question(self) -> list[Question]:
        if len(set(map(frozenset, self._names))) < 2 or len(set(map(len, self._names))) > 1 or self.config.channels:
            return []
        answers: Answers = {
            "If they are the same channels in the same order": {"images": {"channels": list(next(iter(self._names)))}},
            "If not": "save all images with the same channels",
        }
        return [Question(f"The images name their channels differently ({self._namings()}).", answers)]

    def _namings(self) -> str:
        return some(f"{some(names, 6)} in {_image_name(row)}" for names, row in self._names.items())

    def report(self, origin: str, skip: bool) -> None:
        # A file with many structures has a row, and so a line, for each.
        unfitting, broken = list(dict.fromkeys(self.mismatches)), list(dict.fromkeys(self.broken))
        mismatches = unfitting[:_MISMATCHES_SHOWN]
        if len(unfitting) > len(mismatches):
            mismatches.append(f"... {len(unfitting):,} masks in all differ from their image in size or grid")
        count = counted(len(broken) + len(unfitting), "file")
        if (broken or mismatches) and not skip:
            mend = "Otherwise mend" if self._fixes else "Mend"
            fixes = [*self._fixes, f"{mend} these files, or leave them out with {argument('skip_bad', True)}."]
            try:
                check_polarity(origin, self._readable, self.config)
            except RatersegError as also:
                fixes.append(f"Also, in {also}")
            raise listed(f"{origin}: {count} cannot be used.", mismatches + broken, "\n".join(fixes))
        if broken or mismatches:
            warn(str(listed(f"Skipped {count}:", mismatches + broken)))
        if self._stretched:
            warn(
                f"{counted(len(self._stretched), 'mask')} had other proportions than the image, and had to be "
                f"stretched ({some(self._stretched)}). If they were cropped instead, or transposed, they no longer "
                "line up."
            )
        if self._rotated and self.config.apply_exif:
            warn(
                f"An EXIF orientation was applied to {counted(len(self._rotated), 'file')} ({some(self._rotated)}), as "
                "a viewer would. If the masks were drawn on the unturned pixels, put `apply_exif = false` under "
                f"[images] in {CONFIG_NAME}."
            )

    def _suggest_resizing(self) -> None:
        self._suggest(f"To resample the masks, give {argument('resize_masks', True)}, or", "resize = true", "masks")

    def _suggest(self, opening: str, setting: str, section: str) -> None:
        self._fixes[f"{opening} put `{setting}` under [{section}] in {CONFIG_NAME}."] = None


def _same_proportions(first: Shape, second: Shape) -> bool:
    return abs(first[0] * second[1] / second[0] - first[1]) <= 1 + 0.02 * first[1]


def _image_name(row: Row) -> str:
    return "the rest of its case" if bare_case(row.image) else str(file_of(row.image) or "the image")


def _mask_name(row: Row) -> str:
    return str(row.mask) if isinstance(row.mask, Path) else row.mask_name


def _about(row: Row) -> str:
    return f"{row.where}{f', rater {row.rater}' if row.rater else ''}: {_mask_name(row)}"
