"""What a run starts from: its recipe, its card and its first weights."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from ..datasets.items import BACKGROUND, LESION, Labelled
from ..errors import DataError, UsageError
from ..labels import is_background
from ..models import hub
from ..models.card import Card, Inputs
from ..models.checkpoint import BUNDLED, Checkpoint
from ..models.network import Network
from ..models.registry import ARCHITECTURES, build_network, network_type
from ..slides import open_slide
from ..slides.image import image_size
from ..slides.resolution import require_plausible
from ..stain import Stain
from ..stain_target import choose_stain
from .recipe import Recipe, combine, invalid

_SLIDE_MPP = 0.5
_OVERLAP = 0.25  # of a segmenter's windows, which are least sure at their edges
_LARGEST_WHOLE_IMAGE = 1000  # px; a larger micrograph is cut into quadrants


@dataclass(frozen=True)
class Start:
    architecture: str
    recipe: Recipe
    parent: Checkpoint | None
    """The checkpoint that is fine-tuned."""

    @classmethod
    def resolve(cls, model: str | Path, *settings: dict[str, Any]) -> Self:
        """`model` is an architecture, `timm:NAME`, or a checkpoint (`bundled:NAME` for ours)."""
        architecture, _, backbone = str(model).partition(":")
        parent, inherited = None, {"options": {"backbone": backbone}} if backbone else {}
        if isinstance(model, Path) or architecture.lower() not in ARCHITECTURES:
            if not (Path(model).exists() or architecture in ("hf", "bundled")):
                network_type(str(model))  # raises, with the choices
            parent = Checkpoint.find(backbone if architecture == "bundled" else model)
            architecture, inherited = parent.card.architecture, _inherited(parent.card)
        kind = network_type(architecture.lower())
        if any("sizes" in layer for layer in settings):  # they follow the middle window
            inherited = {k: v for k, v in inherited.items() if k not in ("labelled", "stride")}
        compact = kind.compact if combine(kind.recipe, *settings).compact else {}
        recipe = combine(kind.recipe, compact, inherited, *settings)
        require_plausible("--mpp", recipe.mpp)
        require_plausible("--input-mpp", recipe.input_mpp)
        return cls(architecture.lower(), recipe, parent)

    @property
    def ancestors(self) -> list[Checkpoint]:
        donor = self.recipe.backbone_from
        return [self.parent] if self.parent else [Checkpoint.find(donor)] if donor else []

    def card(self, data: Labelled, run: Path) -> Card:
        """Mean and deviation are placeholders where the recipe leaves them to the data."""
        recipe, classes = self.recipe, data.classes
        dense = network_type(self.architecture).dense
        data.require_suited(dense)
        if data.frames:
            classes = self.parent.card.classes if self.parent else (BACKGROUND, LESION)
        if data.slides and len(classes) == 1:
            classes = ("normal", *classes)  # the tissue around the lesions
        if len(set(classes)) < 2:
            raise DataError(f"{data.source}: has the single class {classes[0]}. Add another.")
        if self.parent and set(classes) == set(self.parent.card.classes):
            classes = self.parent.card.classes
        if data.slides and not (recipe.classes or is_background(classes[0])):
            raise DataError(
                f"{data.source}: none of its labels is known to mean the tissue outside the"
                " outlines. Name that class first in --classes."
            )
        if recipe.classes:
            data.class_numbers(classes := recipe.classes)  # raises for a label that is left out
        name = recipe.name or re.sub(r"[^\w .+-]", "_", run.resolve().name).lstrip(" .+-")
        if name.lower() in BUNDLED and not recipe.name:
            name += "-custom"  # `wsi infer` refuses other weights under a bundled model's name
        kind = "slides" if data.slides else "images"
        task = (
            f"segmentation of {classes[-1]}"
            if dense
            else f"classification into {', '.join(classes)}"
        )
        try:
            options = network_type(self.architecture).options_type(**recipe.options)
            return Card(
                name=name,
                architecture=self.architecture,
                compact=recipe.compact,
                options=options.model_dump(mode="json"),
                task=recipe.task or task,
                organ=recipe.organ,
                classes=classes,
                inputs=self._inputs(data, dense),
                training_data=recipe.training_data or f"{kind} from {data.source.resolve().name}",
            )
        except ValidationError as error:
            raise invalid(error) from error

    def network(self, card: Card) -> Network:
        if self.parent:
            return self._inherit_weights(self.parent, build_network(card, hub.blank_backbone), card)
        if not self.recipe.backbone_from:
            return build_network(card, hub.pretrained_backbone)
        (donor,) = self.ancestors
        wanted = donor.card.options.get("backbone"), donor.card.inputs.input_size
        if (
            donor.card.architecture != "timm"
            or card.inputs.dense
            or wanted[0] not in card.options.values()
            or wanted[1] != card.inputs.input_size
        ):
            raise UsageError(
                f"backbone_from: {donor.path} is not a timm run of this network's backbone at its"
                " input size."
            )

        def backbone(name: str, input_size: int | None = None) -> Any:
            tuned = name == wanted[0]
            return donor.load().backbone if tuned else hub.pretrained_backbone(name, input_size)

        return build_network(card, backbone)

    @staticmethod
    def _inherit_weights(parent: Checkpoint, network: Network, card: Card) -> Network:
        tensors = parent.load().state_dict()
        if card.classes != parent.card.classes:
            tensors |= {k: v for k, v in network.state_dict().items() if re.match(r"\w*head\.", k)}
        try:
            network.load_state_dict(tensors)
        except RuntimeError as error:
            raise UsageError(
                f"{parent.path}: its weights do not fit these options or this input size. Keep its"
                " own, or train the architecture afresh."
            ) from error
        return network

    def _inputs(self, data: Labelled, dense: bool) -> Inputs:
        recipe = self.recipe
        scales = {_own_mpp(item.path, item.input_mpp, data.slides) for item in data.items}
        known = [scale for scale in scales if scale]
        if None in scales and (known or recipe.mpp):
            raise DataError(
                f"{data.source}: the resolution of some images is unknown."
                " Give it with --input-mpp."
            )
        finest = min(known, default=None)
        mpp = recipe.mpp or (
            finest and (_SLIDE_MPP if max(known) <= 2 * _SLIDE_MPP else max(known))
        )
        sizes, sides = recipe.sizes or (recipe.input_size,), None
        if not data.slides and (mpp or not dense):
            shorter = [min(image_size(item.path)) for item in data.items]
            sides = (min(shorter), max(shorter)) if len(scales) == 1 else None
            whole = min(
                side
                * (item.input_mpp or 1)
                / (mpp or 1)
                / (1 if side <= _LARGEST_WHOLE_IMAGE else 2)
                for side, item in zip(shorter, data.items, strict=True)
            )
            sizes = recipe.sizes or (int(whole) // 2 * 2,)
        sizes = tuple(sorted(sizes))
        labelled = recipe.labelled or sizes[len(sizes) // 2]
        return Inputs(
            sizes=sizes,
            labelled=labelled,
            stride=recipe.stride or (round(labelled * (1 - _OVERLAP)) if dense else labelled),
            mpp=mpp,
            finest_mpp=finest,
            image_sides=sides,
            image_mpp=finest if sides else None,
            input_size=recipe.input_size,
            dense=dense,
            stain=self._stain(data),
            mean=recipe.mean or (0, 0, 0),
            std=recipe.std or (1, 1, 1),
        )

    def _stain(self, data: Labelled) -> Stain:
        if data.frames and "stain" not in self.recipe.model_fields_set:
            return Stain("none")  # endoscopy has no stain
        stain = self.parent.card.inputs.stain if self.parent else None
        if stain and stain.method == self.recipe.stain and not self.recipe.stain_target:
            return stain
        return choose_stain(self.recipe.stain, self.recipe.stain_target)


def _inherited(card: Card) -> dict[str, Any]:
    kept = {"sizes", "labelled", "stride", "mpp", "input_size", "mean", "std"}
    settings = card.inputs.model_dump(include=kept)
    return settings | {
        "compact": card.compact,
        "options": card.options,
        "stain": card.inputs.stain.method,
    }


def _own_mpp(path: Path, input_mpp: float | None, is_slide: bool) -> float | None:
    if not is_slide:
        return input_mpp
    with open_slide(path, input_mpp) as slide:
        return max(slide.mpp)
