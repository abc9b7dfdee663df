"""Pretrained backbones and published checkpoints, from the Hugging Face hub or its local cache."""

from pathlib import Path
from typing import Any

from ..errors import ModelError, UsageError

_WEIGHTS = "model.safetensors"


def download(repository: str) -> Path:
    """The repository's weights. The network is used only when the cache does not have them."""
    import huggingface_hub

    try:
        cached = huggingface_hub.try_to_load_from_cache(repository, _WEIGHTS)
        if isinstance(cached, str):
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(repository, _WEIGHTS))
    except Exception as error:  # the hub's client raises its own, its HTTP library's and OSError
        raise ModelError(
            f"{repository}: is not in the local cache, and its download from huggingface.co failed"
            f" ({type(error).__name__}). If this machine is offline, run the command, or `wsi"
            " models --download`, on a connected one and share its cache through HF_HOME."
        ) from error


def backbone_file(name: str) -> Path:
    return download(f"timm/{name}")


def full_name(name: str) -> str:
    """A timm name with the tag of its weights, such as resnet18.a1_in1k."""
    import timm

    # timm would also take "hf-hub:" and "local-dir:" sources, which a card must not choose.
    if not timm.is_model(name):
        raise UsageError(f"{name}: timm has no such model. timm.list_pretrained() lists them.")
    return name if "." in name else f"{name}.{getattr(timm.get_pretrained_cfg(name), 'tag', '')}"


def blank_backbone(name: str, input_size: int | None = None, **keywords: Any) -> Any:
    """A headless timm model. `input_size` matters to those that hold a table of positions."""
    import timm

    name = full_name(name)
    if input_size and getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False):
        keywords["img_size"] = input_size
    return timm.create_model(name, num_classes=0, **keywords)


def pretrained_backbone(name: str, input_size: int | None = None, **keywords: Any) -> Any:
    source = {"file": str(backbone_file(full_name(name))), "custom_load": False}
    return blank_backbone(
        name, input_size, pretrained=True, pretrained_cfg_overlay=source, **keywords
    )
