"""report.html: one page over the workspace's own pictures, with no server and no network."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

import jinja2

from ..cohort.folder import SlideFolder
from ..cohort.outcome import Outcome
from ..cohort.results import Results
from ..files import write_text
from ..heatmaps.colours import SCALE, class_colours, css
from ..models.card import RESEARCH_ONLY
from ..summary import Summary

if TYPE_CHECKING:
    from ..cohort.workspace import Workspace

_URGENCY = {"failed": 0, "no-tissue": 1, "ok": 2}


@dataclass(frozen=True)
class _Row:
    outcome: Outcome
    folder: SlideFolder
    results: Results
    summary: Summary | None


def write_report(workspace: "Workspace", outcomes: list[Outcome]) -> None:
    """Failures come first, then empty slides, then the highest scores."""
    rows = []
    for outcome in sorted(outcomes, key=lambda o: (_URGENCY[o.status], -(o.score or 0))):
        folder = workspace.folder(outcome.id)
        results = folder.results(outcome.model)
        rows.append(_Row(outcome, folder, results, outcome.summary))
    models = {row.summary.weights_sha256: row.summary.card for row in rows if row.summary}

    def link(path: Path) -> str:
        """Empty for a file that is not there."""
        return quote(path.relative_to(workspace.path).as_posix()) if path.exists() else ""

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__.rpartition(".")[0], "pages"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    page = pages.get_template("report.html").render(
        title=workspace.path.resolve().name,
        rows=rows,
        models=models,
        link=link,
        scale=css(SCALE[::15]),
        class_colours=lambda count: css(class_colours(count)),
        disclaimer=RESEARCH_ONLY,
    )
    write_text(workspace.report, page)
