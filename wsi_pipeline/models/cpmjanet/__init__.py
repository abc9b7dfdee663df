"""CPMJA-Net: a segmenter whose decoder attends to foreground, background and the whole in turn."""

from .network import CPMJANet

__all__ = ["CPMJANet"]
