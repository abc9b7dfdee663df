"""Cross-validation results, gathered from each fold's folder."""

import json
from pathlib import Path

import numpy as np

from ..files import write_text
from ..tables import read_table, write_table

RESULT, TEST_PREDICTIONS = "result.json", "test-predictions.csv"


def summarise_folds(run: Path) -> None:
    """Over the folds that have finished, whichever job trained them."""
    folders = sorted(file.parent for file in run.glob(f"fold-*/{RESULT}"))
    results = [json.loads((folder / RESULT).read_bytes()) for folder in folders]
    summary = {"folds": [folder.name for folder in folders], **mean_and_deviation(results)}
    write_text(run / "folds.json", json.dumps(summary, indent=2))
    rows = [(f.name, row) for f in folders for row in read_table(f / TEST_PREDICTIONS, "id")]
    header = ("fold", *rows[0][1].cells)
    write_table(
        run / "out-of-fold.csv", header, [(name, *row.cells.values()) for name, row in rows]
    )


def mean_and_deviation(results: list[dict[str, float]]) -> dict[str, dict[str, float | None]]:
    """Of the test scores that every fold has. The deviation is the sample's."""
    names = [n for n in results[0] if n.startswith("test_") and all(n in r for r in results)]
    columns = {name: [result[name] for result in results] for name in names}
    return {
        name: {"mean": float(np.mean(v)), "std": float(np.std(v, ddof=1)) if len(v) > 1 else None}
        for name, v in columns.items()
    }
