"""What became of one slide under one model, and slides.csv, which lists that for all."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

from ..summary import Summary
from ..tables import write_table

Status = Literal["ok", "no-tissue", "failed"]
COLUMNS = (
    "id",
    "model",
    "status",
    "patches",
    "score",
    "error",
    "score_class",
    "task",
    "tissue_mm2",
)
_FINDINGS = ("threshold", "regions", "largest_region_mm2", "largest_region_mm")


@dataclass(frozen=True)
class Outcome:
    id: str
    model: str = ""
    """Empty for a slide as such."""
    status: Status = "ok"
    patches: int | None = None
    score: float | None = None
    """The highest probability of `score_class` in any window."""
    error: str = ""
    score_class: str = ""
    task: str = ""
    tissue_mm2: float | None = None
    summary: Summary | None = field(default=None, repr=False)
    output: Path | None = None
    skipped: bool = False
    """Whether an earlier job had already done the work."""

    @classmethod
    def counted(cls, slide_id: str, patches: int, output: Path, model: str = "") -> Self:
        return cls(slide_id, model, "ok" if patches else "no-tissue", patches, output=output)

    @classmethod
    def summarised(cls, slide_id: str, summary: Summary, output: Path, skipped: bool) -> Self:
        card = summary.card
        return cls(
            slide_id,
            card.name,
            "ok" if summary.patches else "no-tissue",
            summary.patches,
            summary.score,
            score_class="" if summary.score is None else card.classes[-1],
            task=f"{card.task} ({card.organ})",
            tissue_mm2=summary.tissue_mm2,
            summary=summary,
            output=output,
            skipped=skipped,
        )

    def cells(self) -> dict[str, object]:
        cells = {name: getattr(self, name) for name in COLUMNS}
        if found := self.summary and self.summary.findings:
            cells |= {name: getattr(found, name) for name in _FINDINGS}
            cells |= {f"share_{name}": share for name, share in found.shares.items()}
        return cells


def write_outcomes(path: Path, outcomes: Sequence[Outcome]) -> None:
    rows = [outcome.cells() for outcome in outcomes]
    header = list(dict.fromkeys([*COLUMNS, *_FINDINGS, *(name for row in rows for name in row)]))
    write_table(path, header, ([row.get(name) for name in header] for row in rows))
