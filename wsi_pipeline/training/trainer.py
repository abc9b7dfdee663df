"""The training loop, on one process or under torchrun."""

import logging
import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from torch import Tensor, nn

from ..errors import ModelError
from ..geometry import Floats
from ..models.card import Card
from ..models.checkpoint import RUN_BEST, save_checkpoint
from ..models.network import Network
from ..progress import Progress
from ..tables import write_table
from .batches import Batch, Batches, balanced_order
from .curves import draw_curves
from .judge import judge_classes, judge_masks, window_results
from .optimise import make_optimizer, rates_at
from .recipe import Recipe
from .samples import Sample
from .state import State, load_state, save_state

RESUME = "resume.safetensors"
_SECONDS_BETWEEN_SAVES = 120
_HEAD_PENALTY = 0.01  # scikit-learn's C, on standardised features
_PENALTIES, _FOLDS = np.logspace(-4, -1, 7), 3

log = logging.getLogger(__name__)


class _Objective(nn.Module):
    """Distributed training follows gradients through `forward` only."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, views: list[Tensor], labels: Tensor) -> Tensor:
        return self.network.loss(views, labels)


@dataclass
class Trainer:
    run: Path
    card: Card
    recipe: Recipe
    network: Network
    batches: Batches
    accelerator: Accelerator
    progress: Progress
    on_slides: bool
    seen: dict[str, list[str]]
    lenders: Sequence[str]
    """The hub backbones that a slim checkpoint borrows from."""

    def fit(self, train: Sequence[Sample], valid: Sequence[Sample]) -> None:
        """Leave the epoch with the lowest validation loss in the run's best.safetensors."""
        recipe = self.recipe
        self.network.to(self.accelerator.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if recipe.frozen_backbone and not self.network.dense:
            self._fit_head(self.batches.balanced(train, len(train)), len(train))
            self._finish_epoch(State(), valid, {})
            return

        optimizer, state = make_optimizer(self.network, recipe), State()
        if (self.run / RESUME).exists():
            state = load_state(self.run / RESUME, self.network, optimizer)
            log.info("Resuming %s at step %d", self.run, state.step)
        elif recipe.head_samples and not self.network.dense:
            self._fit_head(self.batches.balanced(train, recipe.head_samples), recipe.head_samples)
        objective, optimizer = self.accelerator.prepare(_Objective(self.network), optimizer)
        per_epoch = math.ceil((recipe.samples_per_epoch or len(train)) / recipe.batch_size)
        for epoch in range(len(state.history), recipe.epochs):
            rates = self._train_epoch(objective, optimizer, state, train, epoch, per_epoch)
            self._finish_epoch(state, valid, rates)
            self._save(state, optimizer)

    def _train_epoch(
        self,
        objective: nn.Module,
        optimizer: torch.optim.Optimizer,
        state: State,
        train: Sequence[Sample],
        epoch: int,
        per_epoch: int,
    ) -> dict[str, float]:
        recipe, accelerator = self.recipe, self.accelerator
        rank, processes = accelerator.process_index, accelerator.num_processes
        own = max(recipe.batch_size // processes, 1)  # the recipe's batch is shared among them
        order = balanced_order(train, per_epoch * processes * own, [recipe.seed, epoch])
        steps = range(state.step, (epoch + 1) * per_epoch)
        numbers = order.reshape(per_epoch, processes, own)[:, rank]
        plan = [([train[n] for n in numbers[s % per_epoch]], [recipe.seed, s, rank]) for s in steps]

        self.network.train()
        for module in self.network.modules():
            if recipe.freeze_norms and isinstance(module, nn.BatchNorm2d):
                module.eval()
        rates, waited = {}, 0.0
        start = saved = stepped = time.monotonic()
        with self.progress(f"Epoch {epoch + 1}/{recipe.epochs}", len(plan), "batches") as advance:
            for views, labels in self.batches.augmented(plan):
                waited += time.monotonic() - stepped
                rates = rates_at(recipe, state.step, recipe.epochs * per_epoch, state.valid_losses)
                for group in optimizer.param_groups:
                    group["lr"] = rates[group["name"]]
                loss = objective(views, labels)
                accelerator.backward(loss)
                if recipe.clip:
                    accelerator.clip_grad_norm_(objective.parameters(), recipe.clip)
                if recipe.clip_value:
                    accelerator.clip_grad_value_(objective.parameters(), recipe.clip_value)
                optimizer.step()
                optimizer.zero_grad()
                state.step += 1
                state.epoch_losses.append(loss.item())
                if not math.isfinite(state.epoch_losses[-1]):
                    raise ModelError(f"{self.run}: the loss is no longer finite. Lower the rates.")
                if time.monotonic() - saved > _SECONDS_BETWEEN_SAVES and state.step < steps.stop:
                    self._save(state, optimizer)
                    saved = time.monotonic()
                advance(1)
                stepped = time.monotonic()
        if accelerator.is_main_process:
            log.info(
                "Waited for data %.1f%% of the time", 100 * waited / (time.monotonic() - start)
            )
        return rates

    def _finish_epoch(self, state: State, valid: Sequence[Sample], rates: dict[str, float]) -> None:
        results = self.predict(valid, "Validating")
        scores = (
            judge_masks(results, "valid", self.on_slides)
            if self.network.dense
            else judge_classes([sample.label for sample in valid], results, "valid")
        )
        loss = scores.pop("valid_loss")
        row: dict[str, float] = {"epoch": len(state.history) + 1}
        if state.epoch_losses:
            row["train_loss"] = float(np.mean(state.epoch_losses))
        row |= {"valid_loss": loss} | scores
        improved = loss < min(state.valid_losses, default=math.inf)
        state.history.append(row | {f"rate_{name}": rate for name, rate in rates.items()})
        state.epoch_losses = []
        if self.accelerator.is_main_process:
            log.info("%s", ", ".join(f"{name} {value:.4g}" for name, value in row.items()))
            if improved:
                card = self.card.model_copy(update={"scores": scores})
                save_checkpoint(self.run / RUN_BEST, card, self.network, self.lenders, self.seen)
            history = state.history
            write_table(
                self.run / "curves.csv", list(history[0]), [list(r.values()) for r in history]
            )
            draw_curves(self.run / "curves.png", history)

    @torch.no_grad()
    def predict(self, samples: Sequence[Sample], description: str) -> Floats:
        """`window_results` for all samples, on every process."""
        self.network.eval()
        accelerator, parts = self.accelerator, []
        with (
            accelerator.split_between_processes(list(range(len(samples)))) as own,
            self.progress(description, len(own), "windows") as advance,
            accelerator.autocast(),
        ):
            for views, labels in self.batches.plain([samples[number] for number in own]):
                parts.append(window_results(self.network, views, labels))
                advance(len(parts[-1]))
        return np.concatenate(accelerator.gather_for_metrics(parts, use_gather_object=True))

    @torch.no_grad()
    def _fit_head(self, batches: Iterable[Batch], count: int) -> None:
        """Logistic regression on features that are computed once."""
        self.network.eval()
        embeddings, labels = [], []
        with self.progress("Caching features", count, "windows") as advance:
            for views, numbers in batches:
                embeddings.append(self.network.embed(views).cpu())
                labels.append(numbers.cpu())
                advance(len(numbers))
        features = torch.cat(embeddings)
        mean, spread = features.mean(0), features.std(0)
        spread += spread.mean() / 10  # or a nearly dead feature would get a huge weight
        standardised, classes = ((features - mean) / spread).numpy(), torch.cat(labels).numpy()
        fitted = LogisticRegression(C=_HEAD_PENALTY, max_iter=1000)
        if self.recipe.frozen_backbone and np.bincount(classes).min() >= _FOLDS:
            # This head is final, so its penalty is worth a search.
            search = GridSearchCV(fitted, {"C": _PENALTIES}, scoring="neg_log_loss", cv=_FOLDS)
            fitted = search.fit(standardised, classes).best_estimator_
        else:
            fitted.fit(standardised, classes)
        weight = torch.tensor(fitted.coef_).float() / spread
        bias = torch.tensor(fitted.intercept_).float() - weight @ mean
        if len(weight) == 1:  # two classes come as one row of log-odds
            weight, bias = torch.cat([-weight, weight]) / 2, torch.cat([-bias, bias]) / 2
        self.network.head.load_state_dict({"weight": weight, "bias": bias})

    def _save(self, state: State, optimizer: torch.optim.Optimizer) -> None:
        if self.accelerator.is_main_process:
            save_state(self.run / RESUME, state, self.network, optimizer)
