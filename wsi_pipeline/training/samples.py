"""The labelled windows of each image or slide, and how their pixels are read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import shapely

from ..annotations.rasterise import rasterise
from ..cohort.workspace import Workspace
from ..datasets.images import LooseImage
from ..datasets.items import Item, Labelled
from ..datasets.masks import read_mask
from ..datasets.slides import LabelRule, annotation_of, sample_windows
from ..files import atomic
from ..geometry import Box, Frame, Pixels, Points, windows_around
from ..models.card import Card, Inputs
from ..patches.grid import Grid
from ..patches.settings import Settings
from ..patches.store import PatchStore
from ..patches.survey import survey_slide
from ..patches.writer import begin_store
from ..progress import Progress, silent
from ..slides import open_slide
from ..slides.image import read_image
from .augment import StainChange, flip_and_turn, rotate, zoom
from .recipe import Recipe


@dataclass(frozen=True)
class Stored:
    """A slide's store, in a form that is quick to send to a reader."""

    path: Path
    frame: Frame


_open_store = lru_cache(512)(PatchStore)


@dataclass(frozen=True)
class Sample:
    item: Item
    source: LooseImage | Stored | None
    """None in a dry run."""
    centre: Points
    label: int
    lesions: shapely.Geometry | None = None
    """For a segmenter on a slide, in level-0 pixels."""

    def place(self) -> list[int]:
        """x and y in level-0 pixels, for a window of a slide."""
        if isinstance(self.source, Stored):
            return list(self.source.frame.to_level0(self.centre).tolist())
        return []

    def window(
        self, inputs: Inputs, recipe: Recipe, random: np.random.Generator | None = None
    ) -> Pixels:
        """The largest window, as inference would see it; or, given `random`, augmented.

        A segmenter's has the mask as a fourth channel, so that it moves with the image.
        """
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
            if inputs.dense:
                mask = read_mask(self.item.path, self.item.annotation) * np.uint8(255)
                pixels = np.dstack([pixels, cv2.resize(mask, pixels.shape[1::-1])])
            pixels = self.source.rescale(pixels)[box.inside(Box(0, 0, *self.source.size))]
        else:
            assert self.source is not None
            pixels = _open_store(self.source.path).read(box)
            pixels = change.apply(pixels, inputs.stain) if change else pixels
            if inputs.dense:
                mask = rasterise(self.lesions, self.source.frame, box) * np.uint8(255)
                pixels = np.dstack([pixels, mask])
        if not random:
            return pixels
        pixels = rotate(pixels, random) if recipe.rotate else pixels
        return flip_and_turn(zoom(pixels, recipe.zoom, random), random)


def read_batch(
    request: tuple[Sequence[Sample], Sequence[int] | None, Inputs, Recipe], arrays: list[Pixels]
) -> None:
    """In a reader. The windows are augmented if there is a seed."""
    samples, seed, inputs, recipe = request
    random = None if seed is None else np.random.default_rng(seed)
    for sample, window in zip(samples, arrays[0], strict=True):
        window[:] = sample.window(inputs, recipe, random)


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
                LabelRule("touch" if inputs.dense else recipe.label_by, recipe.tumour_fraction),
                recipe.patches_per_slide,
                np.random.default_rng([recipe.seed, int(item.fingerprint, 16)]),
            )
            settings = Settings.of(survey, grid, inputs.stain)
            store = None
            if self.stores:
                own = self.stores / f"{item.id}.zarr"
                path = _holding(centres, settings, self.workspace.folder(item.id).store, own)
                if path is None:
                    windows = windows_around(centres, inputs.reach)
                    with atomic(own) as draft:
                        shards = begin_store(draft, settings, survey.mask, centres, windows)
                        shards.write(slide, item.id, self.workers, silent)
                store = Stored(path or own, survey.frame)
        lesions = annotation.areas.get(classes[1], shapely.Polygon()) if inputs.dense else None
        return [
            Sample(item, store, centre, number, lesions)
            for centre, number in zip(centres, labels.tolist(), strict=True)
        ]


def _holding(centres: Points, wanted: Settings, *paths: Path) -> Path | None:
    """The first store that has these windows, with the same pixels."""
    free = {"grid": wanted.grid, "codec": wanted.codec}
    for store in map(PatchStore, filter(Path.exists, paths)):
        same_pixels = store.settings.model_copy(update=free) == wanted
        if same_pixels and store.covers(centres, max(wanted.grid.sizes)):
            return store.path
    return None
