"""A DICOM slide is a series of files. OpenSlide finds the others from any one of them."""

from collections.abc import Iterable
from pathlib import Path

SUFFIX = ".dcm"


def one_file_a_series(files: Iterable[Path]) -> list[Path]:
    """Drop the files whose series an earlier one in the same folder already stands for."""
    first: dict[object, Path] = {}
    for file in files:
        first.setdefault(_series(file) if file.suffix.lower() == SUFFIX else file, file)
    return list(first.values())


def only_series(folder: Path) -> Path | None:
    """A file of the one series that the folder holds."""
    files = one_file_a_series(sorted(f for f in folder.iterdir() if f.suffix.lower() == SUFFIX))
    return files[0] if len(files) == 1 else None


def _series(file: Path) -> object:
    import pydicom

    try:
        header = pydicom.dcmread(file, stop_before_pixels=True, specific_tags=["SeriesInstanceUID"])
        return file.parent, header.SeriesInstanceUID
    except (pydicom.errors.InvalidDicomError, OSError, EOFError, AttributeError):
        return file  # it fails by itself, when it is opened
