"""`wsi demo`: the three stages on a slide that is drawn on the spot."""

import logging
from pathlib import Path

from ..cohort.outcome import Outcome
from ..cohort.workspace import DEFAULT_WORKSPACE
from ..progress import Progress, silent
from ..slides.synthetic import SyntheticSlide
from .heatmap import heatmap
from .infer import infer
from .tile import tile

log = logging.getLogger(__name__)


def demo(
    output: str | Path = DEFAULT_WORKSPACE / "demo", *, seed: int = 0, progress: Progress = silent
) -> list[Outcome]:
    """Draw a synthetic lymph node with a known lesion, then tile it, infer and draw the heatmap."""
    slide = SyntheticSlide(seed=seed).write(Path(output, f"synthetic-{seed}.svs"))
    log.info(
        "Drew %s: a synthetic lymph node, not real tissue, with a lesion right of centre", slide
    )
    outcomes = tile(slide, output, progress=progress)
    if outcomes[0].status == "ok":
        outcomes = infer(slide, output, model="madensenet", progress=progress)
    return heatmap(slide, output) if outcomes[0].status == "ok" else outcomes
