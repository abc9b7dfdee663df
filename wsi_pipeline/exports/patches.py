"""Patches as PNG files in class folders, as `wsi train` and torchvision's ImageFolder read them."""

import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from ..files import atomic, remove, require_space
from ..geometry import Boxes
from ..inference.sources import Source, read_windows
from ..parallel import map_ahead
from ..pictures import save_image
from ..progress import Progress

_AT_ONCE = 16


def write_patches(
    root: Path,
    name: str,
    source: Source,
    windows: Boxes,
    boxes: Boxes,
    labels: Sequence[str],
    workers: int,
    progress: Progress,
) -> None:
    """`<class>/<name>/<name>_x<left>_y<top>.png` for each window; `boxes` are those at level 0."""
    size = 3 * int((windows[:, 2:] - windows[:, :2]).prod(1).sum())
    require_space(root, size, "Free some space, or read the patches in place with PatchStore.")
    folders = {label: _folder_name(label) for label in set(labels)}
    with ExitStack() as stack:
        drafts = {
            label: stack.enter_context(atomic(root / folder / name))
            for label, folder in folders.items()
        }

        def write(start: int) -> int:
            rows = slice(start, start + _AT_ONCE)
            patches = read_windows(source, windows[rows])
            for patch, (left, top, *_), label in zip(
                patches, boxes[rows], labels[rows], strict=True
            ):
                save_image(drafts[label] / f"{name}_x{left}_y{top}.png", patch)
            return len(patches)

        advance = stack.enter_context(progress(name, len(windows), "patches"))
        for written in map_ahead(write, range(0, len(windows), _AT_ONCE), workers):
            advance(written)
    for unused in root.glob("*/"):
        if unused.name not in folders.values():
            remove(unused / name)
            with suppress(OSError):  # other slides still have this class
                unused.rmdir()


def _folder_name(label: str) -> str:
    """A class may be called "../in situ/invasive", and must still name one folder."""
    return re.sub(r'^\.|[/\\:*?"<>|%\0]', lambda found: f"%{ord(found[0]):02X}", label)
