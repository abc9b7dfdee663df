"""`wsi infer --images`: a folder of loose images to one table."""

import logging
from pathlib import Path

from ..cohort.folder import PREDICTIONS, Outcome
from ..cohort.workspace import Workspace
from ..datasets.images import LooseImage
from ..datasets.items import Item, images_below
from ..errors import UsageError, WsiError
from ..geometry import Floats
from ..inference.executors import Executor
from ..inference.images import score_images
from ..models.card import Card
from ..progress import Progress
from ..tables import write_table

log = logging.getLogger(__name__)


def find_images(folder: Path, input_mpp: float | None, workspace: Workspace) -> list[Item]:
    if not (files := images_below(folder)):
        raise UsageError(f"{folder}: is not a folder of images. Give --images one.")
    if workspace.folder(folder.resolve().name).record():
        raise UsageError(f"{workspace.path}: holds a slide named like {folder}. Choose another -o.")
    return [Item(file.relative_to(folder).as_posix(), file, input_mpp=input_mpp) for file in files]


def classify(
    items: list[Item],
    results: Path,
    card: Card,
    executor: Executor,
    workers: int,
    progress: Progress,
) -> list[Outcome]:
    """Write `results/<model>/predictions.csv`. An image that cannot be used fails alone."""
    found: dict[str, Floats | WsiError] = {}
    usable = {}
    for item in items:
        try:
            usable[item.id] = LooseImage.for_model(item, executor.inputs)
        except WsiError as error:
            found[item.id] = error
    found |= zip(
        usable, score_images(list(usable.values()), executor, workers, progress), strict=True
    )

    rows, failures = [], []
    for name, result in sorted(found.items()):
        if isinstance(result, WsiError):
            rows.append([name, "", *[""] * len(card.classes), str(result)])
            failures.append(Outcome(name, card.name, "failed", error=str(result)))
        else:
            values = result.astype(float).round(6).tolist()
            rows.append([name, card.classes[result.argmax()], *values, ""])
    path = results / card.name / PREDICTIONS
    write_table(path, ["path", "class", *(f"prob_{name}" for name in card.classes), "error"], rows)
    if failures:
        log.error("%s", failures[0].error)
    if len(failures) > 1:
        log.error("%d more images failed; %s says why", len(failures) - 1, path)
    done = len(items) - len(failures)
    return (
        [Outcome(results.name, card.name, patches=done, output=path), *failures]
        if done
        else failures
    )
