"""The model card: all that is needed to rebuild a network and to feed it as it was trained."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from ..stain import Colour, Stain

FORMAT_VERSION = 1
RESEARCH_ONLY = "For research, not diagnosis."


class Inputs(BaseModel):
    """What a network looks at, and how those pixels are prepared."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    sizes: tuple[PositiveInt, ...] = Field(min_length=1)
    """Sides of the concentric windows, in working pixels."""
    labelled: PositiveInt
    """Side of the window that a prediction speaks of."""
    stride: PositiveInt
    mpp: PositiveFloat | None
    """µm per working pixel; None where the training images had no known scale."""
    finest_mpp: PositiveFloat | None = None
    """The finest detail seen in training. Finer pixels are smoothed down to it."""
    input_size: PositiveInt
    """Each window is resized to this many pixels."""
    stain: Stain = Stain()
    mean: Colour
    std: Colour
    """Of RGB in [0, 1]."""

    @model_validator(mode="after")
    def _windows_are_concentric(self) -> Self:
        if any(size % 2 for size in (*self.sizes, self.labelled)):
            raise ValueError("window sizes must be even, so that they share a centre")
        if self.labelled > self.reach:
            raise ValueError("the labelled window is larger than any that the model sees")
        return self

    @property
    def reach(self) -> int:
        """Side of the largest window."""
        return max(self.sizes)


class Card(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[1] = 1
    name: str = Field(pattern=r"^\w[\w .+-]*$")
    """Also the name of the folder that the model's outputs go to."""
    architecture: str
    options: dict[str, Any] = {}
    task: str
    organ: str
    classes: tuple[str, ...] = Field(min_length=2)
    inputs: Inputs
    backbones: dict[str, str] = {}
    """SHA-256, by timm name, of each hub file that tensors are borrowed from."""
    training_data: str
    scores: dict[str, float] = {}

    @property
    def purpose(self) -> str:
        return f"{self.name}: {self.task} ({self.organ}). {RESEARCH_ONLY}"
