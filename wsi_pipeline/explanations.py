"""A network's saliency maps, drawn over the windows that it saw."""

from pathlib import Path

import torch
from matplotlib.figure import Figure

from .evaluation.plots import literal
from .files import atomic
from .geometry import Floats, Pixels
from .models.card import Inputs
from .models.checkpoint import Checkpoint
from .models.preprocess import preprocess
from .predictions import window_probabilities

_PANEL_INCHES = 2.2


class Explainer:
    def __init__(self, checkpoint: Checkpoint, inputs: Inputs) -> None:
        self.card, self.inputs, self._network = checkpoint.card, inputs, checkpoint.load()

    @torch.no_grad()
    def probabilities(self, windows: Pixels) -> Floats:
        batches = torch.from_numpy(windows).split(8)
        scored = [self._network.score(preprocess(batch, self.inputs))[0] for batch in batches]
        return window_probabilities(torch.cat(scored).numpy())

    def draw(self, path: Path, windows: Pixels, titles: list[str], class_index: int) -> None:
        """A row for each window: its views, then each map, scaled to its own range."""
        name, rows = literal(self.card.classes[class_index]), []
        for window in torch.from_numpy(windows).split(1):
            views = preprocess(window, self.inputs)
            pictures = [view[0].permute(1, 2, 0).numpy() for view in views]
            rows.append((pictures, self._network.explain(views, class_index)))
        columns = len(rows[0][0]) + len(rows[0][1])
        size = max(_PANEL_INCHES * columns, 8), _PANEL_INCHES * len(rows) + 0.9
        figure = Figure(figsize=size, layout="constrained")
        figure.suptitle(
            f"{literal(self.card.purpose)}\nThe maps show evidence for {name}. Bright is more.",
            size=10,
        )
        grid = figure.subplots(
            len(rows), columns, squeeze=False, subplot_kw={"xticks": [], "yticks": []}
        )
        probabilities = self.probabilities(windows)[:, class_index]
        for panels, (pictures, maps), title, probability in zip(
            grid, rows, titles, probabilities, strict=True
        ):
            panels[0].set_ylabel(f"{title}\nP({name}) = {probability:.3f}", size=9)
            for panel, picture, side in zip(panels, pictures, self.inputs.sizes, strict=False):
                panel.imshow(picture)
                panel.set_title(f"{side} px", size=9)
            for panel, found in zip(panels[len(pictures) :], maps, strict=True):
                extent = (0, 1, 0, 1)
                panel.imshow(pictures[found.view].mean(2), "gray", extent=extent, vmin=0, vmax=1)
                panel.imshow(
                    found.values.detach().numpy(),
                    "viridis",
                    alpha=0.6,
                    extent=extent,
                    interpolation="bilinear",
                )
                panel.set_title(found.title, size=9)
        with atomic(path) as draft:
            figure.savefig(draft)
