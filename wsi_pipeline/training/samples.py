"""The labelled windows of each image or slide, and how their pixels are read."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..cohort.workspace import Workspace
from ..datasets.images import LooseImage
from ..datasets.items import Item, Labelled
from ..datasets.slides import LabelRule, annotation_of, sample_windows
from ..geometry import Box, Pixels, Points, windows_around
from ..models.card import Card, Inputs
from ..patches.grid import Grid
from ..patches.layout import Settings
from ..patches.store import PatchStore
from ..patches.survey import survey_slide
from ..patches.windows import SlideImage
from ..patches.writer import write_store
from ..progress import Progress, silent
from ..slides import open_slide
from ..slides.image import read_image
from .augment import StainChange, flip_and_turn, zoom
from .recipe import Recipe


@dataclass(frozen=True)
class Sample:
    item: Item
    source: LooseImage | PatchStore | None
    """None in a dry run."""
    centre: Points
    label: int

    def place(self) -> list[int]:
        """x and y in level-0 pixels, for a window of a slide."""
        if isinstance(self.source, PatchStore):
            return list(self.source.frame.to_level0(self.centre).tolist())
        return []

    def window(
        self, inputs: Inputs, recipe: Recipe, random: np.random.Generator | None = None
    ) -> Pixels:
        """The largest window, as inference would see it; or, given `random`, augmented."""
        box = Box.around(self.centre, inputs.reach)
        change = StainChange.draw(random) if random and recipe.stain_augmentation else None
        if isinstance(self.source, LooseImage):
            if random and recipe.shift:
                moved = self.centre + random.uniform(-1, 1, 2) * recipe.shift * inputs.labelled
                half = inputs.reach // 2
                box = Box.around(
                    moved.clip(half, np.subtract(self.source.size, half)).astype(int), inputs.reach
                )
            pixels = read_image(self.source.path)
            pixels = (
                change.apply(pixels, inputs.stain)
                if change
                else inputs.stain.normalise_loose(pixels)
            )
            pixels = self.source.rescale(pixels)[box.inside(Box(0, 0, *self.source.size))]
        else:
            assert self.source is not None
            pixels = self.source.read(box)
            pixels = change.apply(pixels, inputs.stain) if change else pixels
        return flip_and_turn(zoom(pixels, recipe.zoom, random), random) if random else pixels


@dataclass(frozen=True)
class Sampler:
    card: Card
    recipe: Recipe
    workspace: Workspace
    stores: Path | None
    """Where the windows that no store in the workspace holds are kept; None in a dry run."""
    workers: int

    def sample(self, data: Labelled, progress: Progress) -> dict[Item, list[Sample]]:
        numbers, samples = data.class_numbers(self.card.classes), {}
        windows_of = self._of_slide if data.slides else self._of_image
        with progress(
            "Sampling", len(data.items), "slides" if data.slides else "images"
        ) as advance:
            for item in data.items:
                samples[item] = windows_of(item, numbers[item.label])
                advance(1)
        return samples

    def _of_image(self, item: Item, label: int) -> list[Sample]:
        image = LooseImage.for_model(item, self.card.inputs)
        return [Sample(item, image, centre, label) for centre in image.centres(self.card.inputs)]

    def _of_slide(self, item: Item, label: int) -> list[Sample]:
        inputs, classes, recipe = self.card.inputs, self.card.classes, self.recipe
        assert inputs.mpp is not None
        grid = Grid(inputs.sizes, inputs.stride)
        with open_slide(item.path, item.input_mpp) as slide:
            annotation = annotation_of(item, slide.frame(inputs.mpp), label, classes, recipe.groups)
            survey = survey_slide(slide, inputs.mpp, inputs.stain, self.workers, item.mask)
            centres, labels = sample_windows(
                grid.centres(survey.frame, survey.mask, inputs.labelled),
                survey.frame,
                inputs.labelled,
                annotation,
                classes,
                LabelRule(recipe.label_by, recipe.tumour_fraction),
                recipe.patches_per_slide,
                np.random.default_rng([recipe.seed, int(item.fingerprint, 16)]),
            )
            settings = Settings.of(survey, grid, inputs.stain)
            store = None
            if self.stores:
                own = self.stores / f"{item.id}.zarr"
                store = _holding(centres, settings, self.workspace.folder(item.id).store, own)
                if store is None:
                    image = SlideImage(slide, inputs.mpp, survey.transform)
                    write_store(
                        own,
                        image,
                        settings,
                        survey.mask,
                        centres,
                        windows_around(centres, inputs.reach),
                        self.workers,
                        silent,
                    )
                    store = PatchStore(own)
        return [Sample(item, store, c, n) for c, n in zip(centres, labels.tolist(), strict=True)]


def _holding(centres: Points, wanted: Settings, *paths: Path) -> PatchStore | None:
    """The first store that has these windows, with the same pixels."""
    for store in map(PatchStore, filter(Path.exists, paths)):
        same_pixels = store.settings.model_copy(update={"grid": wanted.grid}) == wanted
        if same_pixels and store.covers(centres, max(wanted.grid.sizes)):
            return store
    return None
