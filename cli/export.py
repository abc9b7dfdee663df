from typing import Annotated, Literal

import typer

import wsi_pipeline

from . import options, terminal


def export(
    slides: options.SomeSlides = None,
    output: options.Workspace = options.WORKSPACE,
    format: Annotated[
        Literal["stacks"], typer.Option(help="stacks: plain N×S×S×3 zarr arrays.")
    ] = "stacks",
    workers: options.Workers = None,
    verbose: options.Verbose = False,
) -> None:
    """Write a workspace's patches in a form that other tools read."""
    with terminal.reporting(verbose):
        outcomes = wsi_pipeline.export(
            slides or (), output, format=format, workers=workers, progress=terminal.progress
        )
    terminal.finish(outcomes)
