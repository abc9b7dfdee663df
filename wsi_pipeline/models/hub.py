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
        return Path(
            cached
            if isinstance(cached, str)
            else huggingface_hub.hf_hub_download(repository, _WEIGHTS)
        )
    except Exception as error:  # the hub's client raises its own, its HTTP library's and OSError
        raise ModelError(
            f"{repository}: not in the local cache, and the download from huggingface.co failed"
            f" ({type(error).__name__}). Run `wsi models --download` on a connected machine and"
            " share its cache through HF_HOME."
        ) from error


def backbone_file(name: str) -> Path:
    return download(f"timm/{name}")


def blank_backbone(name: str, **keywords: Any) -> Any:
    return _create(name, **keywords)


def pretrained_backbone(name: str, **keywords: Any) -> Any:
    import timm

    tag = getattr(timm.get_pretrained_cfg(name, allow_unregistered=True), "tag", None)
    full_name = name if "." in name or not tag else f"{name}.{tag}"
    _require_known(name)
    source = {"file": str(backbone_file(full_name)), "custom_load": False}
    return _create(full_name, pretrained=True, pretrained_cfg_overlay=source, **keywords)


def _create(name: str, **keywords: Any) -> Any:
    import timm

    _require_known(name)
    return timm.create_model(name, num_classes=0, **keywords)


def _require_known(name: str) -> None:
    # timm would also take "hf-hub:" and "local-dir:" sources, which a card must not choose.
    import timm

    if not timm.is_model(name):
        raise UsageError(f"{name}: timm has no such model. timm.list_pretrained() lists them.")
