"""`wsi infer --images`: a folder of loose images to one table; from a segmenter, to masks too."""

import logging
from contextlib import ExitStack, closing
from pathlib import Path

import cv2
import numpy as np

from ..cohort.outcome import Outcome
from ..cohort.results import Results
from ..cohort.workspace import Workspace
from ..datasets.images import LooseImage
from ..datasets.items import Item, images_below
from ..errors import UsageError, WsiError
from ..evaluation.masks import THRESHOLD
from ..files import atomic, remove, write_text
from ..geometry import Floats
from ..heatmaps.overlay import outlined
from ..inference.executors import Executor, choose_device, make_executor
from ..inference.images import score_images
from ..models.card import Card
from ..parallel import worker_count
from ..pictures import save_image
from ..predictions import window_probabilities
from ..progress import Progress
from ..slides.image import read_image
from ..tables import write_table
from .infer import Inference

log = logging.getLogger(__name__)


def infer_images(
    stage: Inference,
    images: Path,
    input_mpp: float | None,
    workspace: Workspace,
    progress: Progress,
) -> list[Outcome]:
    folder, source = workspace.folder(images.resolve().name), str(images.resolve())
    own = folder.path.resolve()
    if not (files := [f for f in images_below(images) if not f.resolve().is_relative_to(own)]):
        raise UsageError(f"{images}: is not a folder of images outside {workspace.path}. Give one.")
    items = [Item(f.relative_to(images).as_posix(), f, input_mpp=input_mpp) for f in files]
    device, cores, outcomes = choose_device(stage.device), worker_count(stage.workers), []
    with folder.claimed():
        origin = folder.path / "source.txt"
        if folder.record() or (origin.exists() and origin.read_text("utf-8") != source):
            raise UsageError(f"{folder.path}: holds results of another input. Choose another -o.")
        write_text(origin, source)
        for checkpoint in stage.checkpoints:
            card, inputs = checkpoint.card, checkpoint.card.inputs.at(stage.mpp)
            executor = make_executor(checkpoint, inputs, device, stage.batch_size, stage.tta, cores)
            with closing(executor):
                results = folder.results(card.name)
                found = _score(items, results, executor, cores, progress)
            outcomes += _tabulate(found, results, card)
    return outcomes


def _score(
    items: list[Item], results: Results, executor: Executor, workers: int, progress: Progress
) -> dict[str, Floats | WsiError]:
    """An image that cannot be used fails alone."""
    found: dict[str, Floats | WsiError] = {}
    usable = []
    for item in items:
        try:
            usable.append((item, LooseImage.for_model(item, executor.inputs)))
        except WsiError as error:
            found[item.id] = error
    names = _picture_names(items)
    with ExitStack() as stack:
        kinds = ("masks", "overlays") if executor.inputs.dense else ()
        drafts = [stack.enter_context(atomic(results.path / kind)) for kind in kinds]
        for draft in drafts:
            draft.mkdir()
        for number, result in score_images([i for _, i in usable], executor, workers, progress):
            item = usable[number][0]
            if drafts and not isinstance(result, WsiError):
                _save_mask(item.path, result, *(draft / names[item.id] for draft in drafts))
                result = window_probabilities(result[None])[0]
            found[item.id] = result
        remove(results.predictions)
    return found


def _picture_names(items: list[Item]) -> dict[str, str]:
    """a.jpg gives a.png; unless two would then share a name, when all keep their suffix too."""
    short = {item.id: Path(item.id).with_suffix(".png").as_posix() for item in items}
    distinct = len({name.lower() for name in short.values()}) == len(short)
    return short if distinct else {item.id: f"{item.id}.png" for item in items}


def _save_mask(image: Path, probabilities: Floats, mask_path: Path, overlay_path: Path) -> None:
    pixels = read_image(image)
    mask = np.asarray(cv2.resize(probabilities, pixels.shape[1::-1]) >= THRESHOLD)
    save_image(mask_path, mask * np.uint8(255))
    save_image(overlay_path, outlined(pixels, mask))


def _tabulate(found: dict[str, Floats | WsiError], results: Results, card: Card) -> list[Outcome]:
    rows, failures, path = [], [], results.predictions
    for name, result in sorted(found.items()):
        if isinstance(result, WsiError):
            rows.append([name, "", *[""] * len(card.classes), str(result)])
            failures.append(Outcome(name, card.name, "failed", error=str(result)))
        else:
            values = result.astype(float).round(6).tolist()
            rows.append([name, card.classes[result.argmax()], *values, ""])
    write_table(path, ["path", "class", *(f"prob_{name}" for name in card.classes), "error"], rows)
    if failures:
        log.error("%s", failures[0].error)
    if len(failures) > 1:
        log.error("%d more images failed; %s says why", len(failures) - 1, path)
    done = len(found) - len(failures)
    return [Outcome.counted(path.parents[1].name, done, path, card.name)] * bool(done) + failures
