"""`wsi explain`: what a model looked at, in an image or in a slide's highest-scoring patches."""

from pathlib import Path

import numpy as np

from ..cohort.inputs import Entry, Paths, as_locations, settle_mpp
from ..cohort.workspace import DEFAULT_WORKSPACE, Workspace
from ..datasets.images import LooseImage
from ..datasets.items import Item, is_loose_image
from ..errors import SlideError, UsageError
from ..explanations import Explainer
from ..inference.sources import plan_windows, read_windows
from ..models.checkpoint import Checkpoint
from ..parallel import worker_count
from ..patches.grid import Grid
from ..progress import Progress, silent
from ..readers import Readers
from .infer import infer


def explain(
    inputs: Paths = (),
    output: str | Path = DEFAULT_WORKSPACE,
    *,
    model: str | Path,
    class_name: str | None = None,
    top: int = 4,
    input_mpp: float | None = None,
    mpp: float | None = None,
    progress: Progress = silent,
) -> list[Path]:
    """Draw `<id>/<model>/explanation.png` for each image or slide; by default the workspace's.

    A row shows one of the `top` windows. The class is by default the one predicted for an image,
    and the model's last for a slide.
    """
    if top < 1:
        raise UsageError(f"--top must be at least 1, not {top}.")
    checkpoint, workspace, paths = Checkpoint.find(model), Workspace(output), as_locations(inputs)
    card = checkpoint.card
    explainer = Explainer(checkpoint, card.inputs.at(mpp))
    chosen = card.class_index(class_name) if class_name else None
    images = [
        path for path in paths if isinstance(path, Path) and path.is_file() and is_loose_image(path)
    ]
    slides = [path for path in paths if path not in images]
    pictures = []

    for entry in workspace.select(images, input_mpp) if images else []:
        image = LooseImage.for_model(
            Item(entry.id, Path(str(entry.path)), input_mpp=input_mpp), explainer.inputs
        )
        windows = image.windows(explainer.inputs)
        probabilities = explainer.probabilities(windows)
        shown = int(probabilities.mean(0).argmax()) if chosen is None else chosen
        best = np.argsort(-probabilities[:, shown], kind="stable")[:top]
        folder = workspace.folder(entry.id)
        pictures.append(folder.results(card.name).explanation)
        with folder.claimed():
            explainer.draw(pictures[-1], windows[best], [f"window {n + 1}" for n in best], shown)

    for entry in map(
        settle_mpp, workspace.select(slides, input_mpp) if slides or not images else []
    ):
        if not workspace.folder(entry.id).current_summary(entry, checkpoint, mpp):
            (outcome,) = infer([entry], output, model=model, mpp=mpp, progress=progress)
            if outcome.status == "failed":
                raise SlideError(f"{entry.path}: has no predictions to explain.")
        shown = len(card.classes) - 1 if chosen is None else chosen
        pictures += _explain_slide(entry, workspace, explainer, shown, top)
    return pictures


def _explain_slide(
    entry: Entry, workspace: Workspace, explainer: Explainer, shown: int, top: int
) -> list[Path]:
    folder, card, inputs = workspace.folder(entry.id), explainer.card, explainer.inputs
    results = folder.results(card.name)
    with folder.claimed(), Readers(1) as readers:
        summary = results.summary()
        if not summary.patches:
            return []
        table = results.table(summary)
        best = np.argsort(-table.probabilities[:, shown], kind="stable")[:top]
        needs = [(inputs, Grid(inputs.sizes, summary.stride, summary.min_tissue))]
        (plan,) = readers.call(entry.path, plan_windows, entry, folder, needs, worker_count())
        windows = readers.call(entry.path, read_windows, plan.source, plan.windows[best])
        titles = [f"x={x:.0f}, y={y:.0f}" for x, y in table.centres[best]]
        explainer.draw(results.explanation, np.stack(windows), titles, shown)
    return [results.explanation]
