"""The networks, by name. A new one is a module and a line here."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from ..errors import UsageError
from .card import Card

if TYPE_CHECKING:
    from .network import Network

ARCHITECTURES = {
    "madensenet": "madensenet:MADenseNet",
    "fgdnn": "fgdnn:FGDNN",
    "amfnet": "amfnet:AMFNet",
    "cpmjanet": "cpmjanet:CPMJANet",
    "timm": "baseline:Baseline",
}


def network_type(architecture: str) -> type["Network"]:
    if architecture not in ARCHITECTURES:
        raise UsageError(
            f"{architecture}: no such architecture. Choose from {', '.join(ARCHITECTURES)}:NAME."
        )
    found: type[Network] = resolve_name(f"{__package__}.{ARCHITECTURES[architecture]}")
    return found


def build_network(card: Card, backbone: Callable[..., Any]) -> "Network":
    from .network import Blueprint

    kind = network_type(card.architecture)
    blueprint = Blueprint(len(card.classes), card.inputs, backbone)
    return kind(blueprint, kind.options_type(**card.options))
