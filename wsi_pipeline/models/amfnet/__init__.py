"""AMFNet: a ViT and an attention CNN, fused adaptively and kept apart by a metric."""

from .network import AMFNet

__all__ = ["AMFNet"]
