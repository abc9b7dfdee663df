"""Where the tissue is: Otsu's threshold on an overview, less ink and other artefacts."""

from .mask import TissueMask

__all__ = ["TissueMask"]
