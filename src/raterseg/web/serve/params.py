"""The `params` that clients send with a request. They add others, which are passed over."""

from typing import Annotated

from pydantic import AliasChoices, BaseModel, Field, FiniteFloat, ValidationError

from raterseg.core.errors import RatersegError


class Segment(BaseModel):
    name: str
    number: Annotated[int, Field(validation_alias=AliasChoices("idx", "id"), ge=1)]


class Params(BaseModel):
    client_id: str | None = None
    label: str | None = None
    """The one structure that is meant."""
    label_info: list[Segment] | None = None
    """What the values of an uploaded label map are."""
    result_extension: str | None = None
    foreground: list[list[FiniteFloat]] = []
    """Clicks as x, y and z: the reverse of an array's indices."""
    background: list[list[FiniteFloat]] = []
    roi: list[FiniteFloat] | None = None
    slice: int | None = None
    start: str | None = None
    """The output that clicks correct."""
    download_ticket: bool = False

    @property
    def numbers(self) -> dict[str, int]:
        numbers = {segment.name: segment.number for segment in self.label_info or ()}
        if len(set(numbers.values())) < len(self.label_info or ()):
            raise RatersegError("Two segments have the same name or number. Merge or rename them.")
        return numbers

    @classmethod
    def parse(cls, text: str) -> "Params":
        try:
            return cls.model_validate_json(text or "{}")
        except ValidationError as error:
            first = error.errors()[0]
            raise RatersegError(f"{'.'.join(map(str, ('params', *first['loc'])))}: {first['msg']}.") from error
