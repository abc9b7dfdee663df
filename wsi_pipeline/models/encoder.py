"""A pretrained `timm:NAME` as a model without classes, for its embeddings."""

from typing import TYPE_CHECKING, Self

from ..errors import UsageError
from . import hub
from .card import Card, Inputs
from .checkpoint import Checkpoint
from .registry import build_network

if TYPE_CHECKING:
    from .network import Network

PREFIX = "timm:"
_WINDOW, _MPP = 256, 0.5  # what CLAM and TRIDENT cut by default


class Encoder(Checkpoint):
    @classmethod
    def pretrained(cls, model: str, mpp: float | None) -> Self:
        import timm

        name = hub.full_name(model.removeprefix(PREFIX))
        try:
            made_for = timm.get_pretrained_cfg(name, allow_unregistered=False)
        except RuntimeError as error:
            raise UsageError(f"{model}: timm has no such weights. Check the tag.") from error
        assert made_for is not None
        inputs = Inputs(
            sizes=(_WINDOW,),
            labelled=_WINDOW,
            stride=_WINDOW,
            mpp=mpp or _MPP,
            input_size=made_for.input_size[-1],
            mean=made_for.mean,  # type: ignore[arg-type]
            std=made_for.std,  # type: ignore[arg-type]
        )
        card = Card(
            name=name,
            architecture="timm",
            options={"backbone": name},
            task="patch embeddings",
            organ="any organ",
            classes=(),
            inputs=inputs,
            training_data=f"see timm/{name} on the Hugging Face hub",
        )
        return cls(hub.backbone_file(name), card, {}, {})

    def load(self) -> "Network":
        return build_network(self.card, hub.pretrained_backbone).eval()
