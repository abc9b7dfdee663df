"""The model card: all that is needed to rebuild a network and to feed it as it was trained."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from ..errors import UsageError
from ..stain import Colour, Stain
from ..tables import same_name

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
    image_sides: tuple[PositiveInt, PositiveInt] | None = None
    """Of training on loose images at one scale: their smallest and largest short side."""
    image_mpp: PositiveFloat | None = None
    """Those images' own µm/px."""
    input_size: PositiveInt
    """Each window is resized to this many pixels."""
    dense: bool = False
    """Whether every pixel is labelled. Without a scale, a whole frame is then one window."""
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

    def at(self, mpp: float | None) -> Self:
        """With the scale that the user states for a model whose card has none."""
        if mpp and self.mpp and mpp != self.mpp:
            raise UsageError(f"--mpp: this model works at {self.mpp:g} µm/px. Drop the option.")
        return self.model_copy(update={"mpp": self.mpp or mpp})

    @property
    def whole_frames(self) -> bool:
        return self.dense and not self.mpp

    @property
    def map_step(self) -> int:
        """Working pixels in a cell of a segmenter's map, which is as fine as its output."""
        return max(round(4 * self.reach / self.input_size), 1)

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
    compact: bool = False
    options: dict[str, Any] = {}
    task: str
    organ: str
    classes: tuple[str, ...]
    """Empty for a backbone that gives only embeddings."""
    inputs: Inputs
    backbones: dict[str, str] = {}
    """SHA-256, by timm name, of each hub file that tensors are borrowed from."""
    training_data: str
    scores: dict[str, float] = {}

    def class_index(self, name: str) -> int:
        names = [same_name(own) for own in self.classes]
        if same_name(name) not in names:
            raise UsageError(
                f"--class: {self.name} has {', '.join(self.classes)}, and no {name!r}."
            )
        return names.index(same_name(name))

    @property
    def facts(self) -> dict[str, str]:
        """For people to read."""
        inputs = self.inputs
        scale = f"{inputs.mpp:g} µm/px" if inputs.mpp else "an unknown scale"
        return {
            "network": self.architecture + " (compact preset)" * self.compact,
            "classes": ", ".join(self.classes),
            "windows": f"{'/'.join(map(str, inputs.sizes))} px at {scale}, stride {inputs.stride}",
            "stain": inputs.stain.method,
            "trained on": self.training_data,
            "scores": ", ".join(f"{name} {score:.3f}" for name, score in self.scores.items()),
            "needs": ", ".join(f"timm/{name}" for name in self.backbones) or "nothing else",
        }

    @property
    def purpose(self) -> str:
        return f"{self.name}: {self.task} ({self.organ}). {RESEARCH_ONLY}"
