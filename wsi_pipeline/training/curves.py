"""curves.png."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..files import atomic


def draw_curves(path: Path, history: list[dict[str, float]]) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    panels = (
        ("train_loss", "valid_loss"),
        ("valid_accuracy", "valid_f1", "valid_auc", "valid_dice", "valid_iou"),
    )
    for axes, names in zip(figure.subplots(1, 2), panels, strict=True):
        for name in filter(history[0].__contains__, names):
            values = [row[name] for row in history]
            axes.plot(range(1, len(values) + 1), values, marker=".", label=name.replace("_", " "))
        axes.set_xlabel("epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend()
    with atomic(path) as draft:
        figure.savefig(draft)
