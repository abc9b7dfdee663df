"""How a network is trained: its paper's defaults, then a TOML file, then the caller's options."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from ..errors import UsageError
from ..stain import Colour, Method

Share = Annotated[float, Field(ge=0, le=1)]
Rates = dict[str, NonNegativeFloat]


class Recipe(BaseModel):
    """docs/training.md describes each key."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str | None = None
    task: str | None = None
    organ: str = "organ not stated"
    training_data: str | None = None
    classes: tuple[str, ...] | None = None

    compact: bool = False
    options: dict[str, Any] = {}
    backbone_from: Path | None = None

    sizes: tuple[PositiveInt, ...] | None = None
    labelled: PositiveInt | None = None
    stride: PositiveInt | None = None
    input_size: PositiveInt
    mpp: PositiveFloat | None = None
    input_mpp: PositiveFloat | None = None
    stain: Method = "reinhard"
    stain_target: Path | None = None
    mean: Colour | None = None
    std: Colour | None = None

    groups: dict[str, str] = {}
    label_by: Literal["fraction", "centre"] = "fraction"
    tumour_fraction: Annotated[float, Field(gt=0, le=1)] = 0.5
    patches_per_slide: PositiveInt = 1000

    stain_augmentation: bool = True
    shift: Share = 0
    zoom: Annotated[float, Field(ge=0, lt=1)] = 0
    rotate: bool = False

    epochs: PositiveInt
    samples_per_epoch: PositiveInt | None = None
    batch_size: PositiveInt
    optimizer: Literal["sgd", "rmsprop", "adamw"]
    rates: Rates
    weight_decay: NonNegativeFloat = 0
    schedule: Literal["plateau", "cosine", "polynomial", "steps"]
    rate_steps: dict[Share, Rates] = {}
    warmup: Share = 0
    clip: PositiveFloat | None = None
    clip_value: PositiveFloat | None = None
    freeze: tuple[str, ...] = ()
    freeze_norms: bool = False
    frozen_backbone: bool = False
    head_samples: NonNegativeInt = 0
    slim: bool = False
    seed: NonNegativeInt = 0


def read_recipe_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"{path}: is not a readable TOML file ({error}).") from error


def combine(*layers: dict[str, Any]) -> Recipe:
    """Later layers win. The tables `options`, `rates` and `groups` are merged key by key."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            tables = key in ("options", "rates", "groups") and isinstance(value, dict)
            merged[key] = merged.get(key, {}) | value if tables else value
    try:
        return Recipe(**merged)
    except ValidationError as error:
        raise invalid(error) from error


def invalid(error: ValidationError) -> UsageError:
    problem = error.errors()[0]
    where = ".".join(map(str, problem["loc"])) or "recipe"
    cause = "no such setting" if problem["type"] == "extra_forbidden" else problem["msg"]
    return UsageError(f"{where}: {cause}. docs/training.md lists the settings.")
