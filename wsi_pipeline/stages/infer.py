"""`wsi infer`: stores or slides to window probabilities."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..cohort.inputs import Slides
from ..cohort.outcome import Outcome
from ..cohort.runner import process
from ..cohort.station import Place, Stage, Work
from ..cohort.workspace import DEFAULT_WORKSPACE, Workspace
from ..errors import UsageError
from ..models import encoder
from ..models.checkpoint import BUNDLED, Checkpoint
from ..parallel import worker_count
from ..patches.grid import Grid
from ..progress import Progress, silent
from ..readers import Readers, readers_to_feed
from ..slides.resolution import require_plausible

if TYPE_CHECKING:
    from ..inference.slides import Predictor

Models = str | Path | Sequence[str | Path]

_SLIDES_AT_ONCE = {"cpu": 2, "cuda": 4}  # one computes; the others are prepared or written
_SURVEY_THREADS = 4

log = logging.getLogger(__name__)


def infer(
    inputs: Slides = (),
    output: str | Path = DEFAULT_WORKSPACE,
    *,
    model: Models,
    images: str | Path | None = None,
    embeddings: bool = False,
    input_mpp: float | None = None,
    mpp: float | None = None,
    stride: int | None = None,
    device: str = "auto",
    batch_size: int | None = None,
    tta: bool = False,
    force: bool = False,
    workers: int | None = None,
    shard: str | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> list[Outcome]:
    """Write `<id>/<model>/predictions.csv` for the slides named, or for all in the workspace.

    Several models share one read of each slide. With `images`, a folder of loose images is
    scored instead. `mpp` states the scale of a model that was trained without one.
    """
    checkpoints, workspace = find_models(model, mpp, embeddings), Workspace(output)
    stage = Inference(checkpoints, mpp, stride, device, batch_size, tta, workers, force, embeddings)
    if images is None:
        stage.require_scales()
        entries = workspace.select(inputs, input_mpp)
        return process(stage, workspace, entries, progress, shard, scheduler)
    if inputs or stride or embeddings or shard or scheduler:
        raise UsageError(
            "--images goes with none of slides, --stride, --embeddings, --shard and --scheduler."
        )
    from .infer_images import infer_images

    return infer_images(stage, Path(images), input_mpp, workspace, progress)


def find_models(models: Models, mpp: float | None, embeddings: bool) -> list[Checkpoint]:
    require_plausible("--mpp", mpp)
    checkpoints: list[Checkpoint] = []
    for model in [models] if isinstance(models, str | Path) else models:
        if not str(model).startswith(encoder.PREFIX):
            checkpoints.append(Checkpoint.find(model))
        elif embeddings:
            checkpoints.append(encoder.Encoder.pretrained(str(model), mpp))
        else:
            raise UsageError(
                f"{model}: knows no classes of tissue. Use it with `wsi infer --embeddings`, or"
                " train it with `wsi train`."
            )
        log.info("%s", checkpoints[-1].card.purpose)
    if not 0 < len(checkpoints) == len({own.card.name.lower() for own in checkpoints}):
        raise UsageError("Give --model at least once, and no two models of one name.")
    return [replace(own, path=own.path.absolute()) for own in checkpoints]  # for Dask's workers


@dataclass(frozen=True)
class Inference(Stage):
    checkpoints: list[Checkpoint]
    mpp: float | None
    stride: int | None
    device: str
    batch_size: int | None
    tta: bool
    workers: int | None
    force: bool
    embeddings: bool
    min_tissue: float | None = None
    """By default, what the workspace remembers for each slide."""

    def require_scales(self) -> None:
        for card in (checkpoint.card for checkpoint in self.checkpoints):
            if not card.inputs.at(self.mpp).mpp:
                raise UsageError(
                    f"{card.name}: was trained on images of unknown scale, so it cannot run on"
                    " slides until you give their µm/px with --mpp."
                )
            stride = card.inputs.stride if self.stride is None else self.stride
            Grid(card.inputs.sizes, stride, self.min_tissue or 0)  # checks them

    @property
    def models(self) -> list[str]:
        return [checkpoint.card.name for checkpoint in self.checkpoints]

    def gpus(self) -> int:
        from ..inference.executors import gpu_count

        return gpu_count() if self.device.lower() in ("auto", "cuda") else 0

    def open(self, place: Place) -> tuple[Work, int]:
        return self.load(place)

    def load(self, place: Place) -> tuple["Predictor", int]:
        readers = place.resources.enter_context(Readers(1, "wsi_pipeline.inference.sources"))

        from ..inference.engine import Engine
        from ..inference.executors import choose_device, make_executor
        from ..inference.slides import Model, Predictor

        device = choose_device(self.device if place.gpu is None else f"cuda:{place.gpu}")
        cores = max(worker_count(self.workers) // place.sharers, 1)
        readers.grow(readers_to_feed(device.type, cores))
        # A second reader surveys or downloads the next slide while this one's pixels keep coming.
        # It takes 300 MB, and gains little where the network already fills both of two cores.
        cores_to_spare = cores > 2 or device.type == "cuda"
        if place.workload.slides > 1 and (cores_to_spare or place.workload.remote):
            readers.grow(2)
        models = []
        for given in self.checkpoints:
            # A worker has its own copy of a bundled model, perhaps in another place.
            checkpoint = replace(given, path=BUNDLED.get(given.card.name, given.path))
            inputs = checkpoint.card.inputs.at(self.mpp)
            executor = make_executor(checkpoint, inputs, device, self.batch_size, self.tta, cores)
            place.resources.enter_context(closing(executor))
            models.append(Model(checkpoint, executor, self.stride or inputs.stride))
        engine, threads = Engine(device, readers, place.progress), min(cores, _SURVEY_THREADS)
        predictor = Predictor(
            models, engine, readers, threads, self.min_tissue, self.embeddings, self.force
        )
        return predictor, _SLIDES_AT_ONCE[device.type]
