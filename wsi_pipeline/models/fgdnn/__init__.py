"""FGDNN: three granularities of one image, each guided by a fuzzy map through a shared ViT."""

from .network import FGDNN

__all__ = ["FGDNN"]
