"""Which physical resolutions are believed. None is ever guessed."""

from ..errors import SlideError, UsageError
from ..remote import Location

# µm/px. A 100× oil objective gives about 0.06; the placeholders 72 and 300 dpi give 353 and 85.
FINEST, COARSEST = 0.04, 40.0
_MAX_ANISOTROPY = 2.0
_MAX_ENLARGEMENT = 2.1  # a 10× scan may stand in for 20×, but nothing coarser


def require_plausible(option: str, mpp: float | None) -> None:
    if mpp is not None and not FINEST <= mpp <= COARSEST:
        raise UsageError(
            f"{option} is in µm/px and must lie between {FINEST:g} and {COARSEST:g}, not {mpp:g}."
        )


def checked_mpp(
    path: Location, stated: tuple[float, float] | None, input_mpp: float | None
) -> tuple[float, float]:
    if input_mpp is not None:
        require_plausible("--input-mpp", input_mpp)
        return input_mpp, input_mpp
    remedy = "Give it with --input-mpp (usually about 0.25 for a 40× scan, 0.5 for 20×)."
    if stated is None:
        raise SlideError(f"{path}: does not state its resolution in µm/px. {remedy}")
    in_range = all(FINEST <= mpp <= COARSEST for mpp in stated)
    if not in_range or max(stated) > _MAX_ANISOTROPY * min(stated):
        raise SlideError(
            f"{path}: states an implausible resolution of {stated[0]:.4g} × {stated[1]:.4g} µm/px."
            f" {remedy}"
        )
    return stated


def require_fine_enough(path: Location, own: tuple[float, float], mpp: float) -> None:
    if max(own) > _MAX_ENLARGEMENT * mpp:
        raise SlideError(
            f"{path}: at {max(own):.4g} µm/px it is too coarse to work at {mpp:g} µm/px. Use a"
            " finer scan, or correct its resolution with --input-mpp."
        )
