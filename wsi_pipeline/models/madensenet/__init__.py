"""MA-DenseNet: three concentric scales that interact after their stems and fuse in one trunk."""

from .network import MADenseNet

__all__ = ["MADenseNet"]
