"""One run's folder, from its claim through training to its test."""

import hashlib
import json
import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator

from ..datasets.items import Item, Labelled
from ..datasets.splits import Split
from ..errors import DataError, UsageError
from ..evaluation.metrics import Scored
from ..files import fingerprint, write_text
from ..geometry import Floats
from ..models import hub
from ..models.card import Card
from ..models.checkpoint import RUN_BEST, Checkpoint
from ..progress import Progress
from ..readers import Readers
from ..tables import write_table
from .batches import Batches
from .folds import RESULT, TEST_PREDICTIONS
from .judge import judge_masks
from .samples import Sample
from .start import Start
from .trainer import RESUME, Trainer

_STATISTICS_SAMPLES = 2000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Session:
    start: Start
    data: Labelled
    samples: dict[Item, list[Sample]]
    accelerator: Accelerator
    readers: Readers
    progress: Progress
    folds: int | None

    def count(self, split: Split, card: Card) -> dict[str, dict[str, int]]:
        counts = {}
        for part, items in vars(split).items():
            found = Counter(sample.label for sample in self._of(items))
            counts[part] = {name: found[number] for number, name in enumerate(card.classes)}
            if self.data.frames:
                counts[part] = {"with masks": found.total()}
        missing = [name for name, count in counts["train"].items() if not count]
        if missing or not any(counts["valid"].values()):
            lack = f"no {missing[0]} to train on" if missing else "nothing to validate on"
            raise DataError(
                f"{self.data.source}: the split leaves {lack}. Add patients, or state the splits."
            )
        return counts

    def run(self, folder: Path, card: Card, split: Split) -> dict[str, float]:
        """Train, or go on training; return the best epoch's validation and test scores."""
        self._claim(folder, card, split)
        if (folder / RESULT).exists():
            log.info("%s is already trained", folder)
            return dict(json.loads((folder / RESULT).read_bytes()))

        trainer = self._trainer(folder, self._with_statistics(card, self._of(split.train)), split)
        trainer.fit(self._of(split.train), self._of(split.valid))
        self.accelerator.wait_for_everyone()
        best = Checkpoint.open(folder / RUN_BEST)
        scores = dict(best.card.scores)
        if test := self._of(split.test):
            trainer.network.load_state_dict(best.load().state_dict())
            judge = self._test_masks if card.inputs.dense else self._test
            scores |= judge(folder, card, test, trainer.predict(test, "Testing"))
        if self.accelerator.is_main_process:
            write_text(folder / RESULT, json.dumps(scores, indent=2))
            (folder / RESUME).unlink(missing_ok=True)
        self.accelerator.free_memory()
        return scores

    def _of(self, items: list[Item]) -> list[Sample]:
        return [sample for item in items for sample in self.samples[item]]

    def _trainer(self, folder: Path, card: Card, split: Split) -> Trainer:
        recipe = self.start.recipe
        seen = {
            part: {item.fingerprint for item in getattr(split, part)} for part in ("train", "valid")
        }
        for ancestor in self.start.ancestors:
            for part, contents in ancestor.seen.items():
                seen[part].update(contents)
        backbones = [card.options[key] for key in ("backbone", "cnn", "vit") if key in card.options]
        torch.manual_seed(recipe.seed)
        return Trainer(
            folder,
            card,
            recipe,
            self.start.network(card),
            Batches(card.inputs, recipe, self.accelerator.device, self.readers),
            self.accelerator,
            self.progress,
            on_slides=self.data.slides,
            seen={part: sorted(contents) for part, contents in seen.items()},
            lenders=[hub.full_name(name) for name in backbones] if recipe.slim else [],
        )

    def _claim(self, folder: Path, card: Card, split: Split) -> None:
        """A run's folder serves one recipe on one set of data, so that resuming is safe."""
        parts = [(part, item) for part, items in vars(split).items() for item in items]
        data = hashlib.sha256(repr(card.classes).encode())
        for part, item in parts:
            windows = [(sample.centre.tolist(), sample.label) for sample in self.samples[item]]
            outlines = fingerprint(item.annotation) if item.annotation else None
            data.update(repr((part, item.fingerprint, outlines, windows)).encode())
        identity = {
            "architecture": card.architecture,
            "started_from": [ancestor.sha256 for ancestor in self.start.ancestors],
            "recipe": self.start.recipe.model_dump(mode="json"),
            "folds": self.folds,
            "data": data.hexdigest(),
        }
        file = folder / "run.json"
        started = any((folder / name).exists() for name in (RESUME, RUN_BEST))
        if started and (not file.exists() or json.loads(file.read_bytes()) != identity):
            raise UsageError(
                f"{folder}: holds a run with other data or settings. Choose another folder with -o,"
                " or delete this one."
            )
        for other in folder.parent.glob("fold-*/run.json") if folder.match("fold-*") else ():
            if (
                other != file
                and json.loads(other.read_bytes()) | {"data": identity["data"]} != identity
            ):
                raise UsageError(
                    f"{other.parent}: is a fold of another experiment. Choose another -o."
                )
        self.accelerator.wait_for_everyone()
        if self.accelerator.is_main_process:
            write_text(file, json.dumps(identity, indent=2))
            rows = [(item.id, item.label, part) for part, item in parts]
            write_table(folder / "split.csv", ("id", "label", "split"), rows)

    def _with_statistics(self, card: Card, train: list[Sample]) -> Card:
        """Where the recipe gives none, mean and deviation come from augmented training windows."""
        recipe = self.start.recipe
        if recipe.mean and recipe.std:
            return card
        batches = Batches(card.inputs, recipe, self.accelerator.device, self.readers)
        moments = [
            torch.stack([view.mean((2, 3)), view.square().mean((2, 3))])
            for views, _ in batches.balanced(train, min(len(train), _STATISTICS_SAMPLES))
            for view in views
        ]
        first, second = torch.cat(moments, 1).double().mean(1)
        deviation = (second - first**2).clamp(min=1e-4).sqrt()
        mean, std = (tuple(values.round(decimals=4).tolist()) for values in (first, deviation))
        inputs = card.inputs.model_copy(
            update={"mean": recipe.mean or mean, "std": recipe.std or std}
        )
        return card.model_copy(update={"inputs": inputs})

    def _test(
        self, folder: Path, card: Card, test: list[Sample], probabilities: Floats
    ) -> dict[str, float]:
        """A slide's windows count one by one; an image's are pooled."""
        scored = Scored(np.array([sample.label for sample in test]), probabilities)
        if not self.data.slides:
            scored, first = scored.pooled([str(sample.item.path) for sample in test])
            test = [test[number] for number in first]
        columns = [f"prob_{name}" for name in card.classes]
        self._save_test(folder, card, test, columns, scored.probabilities)
        return scored.headline("test")

    def _test_masks(
        self, folder: Path, card: Card, test: list[Sample], areas: Floats
    ) -> dict[str, float]:
        self._save_test(folder, card, test, ["shared_px", "found_px", "true_px"], areas)
        scores = judge_masks(areas, "test", self.data.slides)
        return {name: value for name, value in scores.items() if name != "test_loss"}

    def _save_test(
        self, folder: Path, card: Card, test: list[Sample], columns: list[str], values: Floats
    ) -> None:
        if self.accelerator.is_main_process:
            places = ("x", "y") if self.data.slides else ()
            rows = [
                (sample.item.id, *sample.place(), card.classes[sample.label], *row)
                for sample, row in zip(test, values.round(6).tolist(), strict=True)
            ]
            write_table(folder / TEST_PREDICTIONS, ("id", *places, "label", *columns), rows)
