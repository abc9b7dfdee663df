"""One model's results on one slide."""

from pathlib import Path

from ..errors import StoreError
from ..files import remove, write_text
from ..predictions import Predictions
from ..summary import Request, Summary
from .outcome import Outcome


class Results:
    """The summary is written last and deleted first: its presence vouches for the rest."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._summary = path / "summary.json"
        self.predictions = path / "predictions.csv"
        self.pixel_map = path / "probabilities.zarr"
        self.features = path / "features.h5"
        self.top_patches = path / "top-patches.jpg"
        self.explanation = path / "explanation.png"
        self.heatmap = path / "heatmap.png"
        self.layer = path / "layer.png"
        self.pyramid = path / "heatmap.ome.tif"
        self.regions = path / "regions.geojson"
        self.drawn = self.heatmap, self.layer, self.pyramid, self.regions

    def exist(self) -> bool:
        return self._summary.exists()

    def summary(self) -> Summary:
        return Summary.read(self._summary)

    def table(self, summary: Summary) -> Predictions:
        return Predictions.read(self.predictions, summary.card.classes, summary.patches)

    def answer(self, request: Request, embeddings: bool) -> bool:
        """Whether these are whole, and just what was asked for."""
        if not self.exist() or not (summary := self.summary()).answers(request):
            return False
        try:
            self.table(summary)
        except StoreError:
            return False
        needed = [self.features] * embeddings + [self.pixel_map] * summary.card.inputs.dense
        return all(path.exists() for path in needed)

    def vouch(self, summary: Summary) -> None:
        write_text(self._summary, summary.model_dump_json(indent=2))

    def clear(self) -> None:
        made = self.top_patches, self.features, self.pixel_map, self.predictions
        for path in (self._summary, *self.drawn, self.explanation, *made):
            remove(path)

    def outcome(self, output: Path, skipped: bool = False) -> Outcome:
        return Outcome.summarised(self.path.parent.name, self.summary(), output, skipped)
