"""The user's choice of stain normalisation."""

from pathlib import Path

from .errors import UsageError
from .slides.image import read_image
from .stain import LabStats, Method, Stain, glass_colour


def choose_stain(method: Method, target_image: str | Path | None) -> Stain:
    if method not in ("reinhard", "none"):
        raise UsageError(f"--stain is reinhard or none, not {method!r}.")
    if target_image is None:
        return Stain(method)
    if method == "none":
        raise UsageError("--stain-target has no effect with --stain none. Drop one of them.")
    image = read_image(Path(target_image))
    target = LabStats.of_tissue(image, glass_colour(image))
    if target is None or min(target.std) < 0.5:
        raise UsageError(f"{target_image}: shows no stained tissue. Use a typical patch of H&E.")
    return Stain(method, target)
