"""Confusion matrix, ROC and calibration plots."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve
from sklearn.metrics import ConfusionMatrixDisplay, roc_curve

from ..files import atomic
from .metrics import Scored


def draw_plots(folder: Path, scored: Scored, classes: Sequence[str], title: str) -> None:
    names = [literal(name) for name in classes]
    for file, draw in (("confusion", _confusion), ("roc", _roc), ("calibration", _calibration)):
        figure = Figure(figsize=(6, 5.4), layout="constrained")
        draw(figure.add_subplot(title=literal(title)), scored, names)
        with atomic(folder / f"{file}.png") as draft:
            figure.savefig(draft)


def literal(text: str) -> str:
    """Matplotlib would typeset what stands between dollar signs."""
    return text.replace("$", r"\$")


def _confusion(axes: Axes, scored: Scored, classes: list[str]) -> None:
    display = ConfusionMatrixDisplay(scored.confusion(), display_labels=classes)
    display.plot(ax=axes, cmap="Blues", colorbar=False, values_format="d", xticks_rotation=30)


def _roc(axes: Axes, scored: Scored, classes: list[str]) -> None:
    _unit_square(axes, "false positive rate", "true positive rate")
    for number, (name, scores) in enumerate(zip(classes, scored.per_class(), strict=True)):
        if scores["auc"] is not None and (len(classes) > 2 or number == 1):
            false, true, _ = roc_curve(scored.labels == number, scored.probabilities[:, number])
            axes.plot(false, true, label=f" {name}, AUC {scores['auc']:.3f}")
            axes.legend(loc="lower right")


def _calibration(axes: Axes, scored: Scored, classes: list[str]) -> None:
    _unit_square(axes, "predicted probability", "observed share")
    for number in range(len(classes) == 2, len(classes)):
        probabilities = scored.probabilities[:, number].clip(0, 1)
        observed, predicted = calibration_curve(scored.labels == number, probabilities, n_bins=10)
        axes.plot(predicted, observed, marker="o", label=f" {classes[number]}")
    axes.legend(loc="lower right")


def _unit_square(axes: Axes, across: str, up: str) -> None:
    axes.plot((0, 1), (0, 1), color="silver", linestyle="--")
    axes.set(xlabel=across, ylabel=up, aspect="equal")
