"""Where the lesions are: ASAP XML, ImageScope XML, QuPath GeoJSON and mask images."""

from .regions import Annotation, read_annotation

__all__ = ["Annotation", "read_annotation"]
