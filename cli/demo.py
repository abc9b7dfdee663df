from typing import Annotated

import typer

import wsi_pipeline

from . import options, terminal


def demo(
    output: options.Workspace = options.WORKSPACE / "demo",
    seed: Annotated[int, typer.Option(min=0, help="Chooses the drawing.")] = 0,
    verbose: options.Verbose = False,
) -> None:
    """Draw a synthetic slide and run all three stages on it."""
    with terminal.reporting(verbose):
        outcomes = wsi_pipeline.demo(output, seed=seed, progress=terminal.progress)
    terminal.finish(outcomes)
