"""Patches as plain N×S×S×3 zarr arrays, for tools that know nothing of windows."""

from pathlib import Path

import numpy as np

from ..arrays import array_metadata, open_array, write_small
from ..files import atomic, require_space
from ..parallel import map_ahead
from ..patches.settings import write_group
from ..patches.store import PatchStore
from ..progress import Progress

_PER_SHARD = 16


def write_stacks(store: PatchStore, path: Path, workers: int, progress: Progress) -> None:
    count, reach = len(store), max(store.sizes)
    require_space(
        path,
        count * 3 * sum(size**2 for size in store.sizes),
        "Free some space, or read the patches in place with PatchStore.",
    )
    with atomic(path) as draft:
        write_group(draft, {"wsi": store.settings.model_dump(mode="json")})
        write_small(draft / "centres", store.centres)
        arrays = {
            size: open_array(
                draft / str(size),
                array_metadata(
                    (count, size, size, 3), "uint8", (_PER_SHARD, size, size, 3), (1, size, size, 3)
                ),
            )
            for size in store.sizes
        }

        def write_shards(start: int) -> int:
            rows = slice(start, min(start + _PER_SHARD, count))
            windows = store.stack(store.working_centres[rows], reach)
            for size, array in arrays.items():
                middle = np.s_[(reach - size) // 2 : (reach + size) // 2]
                array[rows].write(windows[:, middle, middle]).result()
            return len(windows)

        with progress(path.parent.name, count, "patches") as advance:
            for written in map_ahead(write_shards, range(0, count, _PER_SHARD), workers):
                advance(written)
