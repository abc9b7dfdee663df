from typing import Annotated

import typer

import wsi_pipeline

from . import options, terminal


def heatmap(
    slides: options.SomeSlides = None,
    output: options.Workspace = options.WORKSPACE,
    model: Annotated[
        str | None, typer.Option(help="A model's name. Default: all that have predictions.")
    ] = None,
    class_name: Annotated[
        str | None, typer.Option("--class", help="The class to show. Default: the model's last.")
    ] = None,
    verbose: options.Verbose = False,
) -> None:
    """Stitch predictions into a heatmap over the slide."""
    with terminal.reporting(verbose):
        outcomes = wsi_pipeline.heatmap(slides or (), output, model=model, class_name=class_name)
    terminal.finish(outcomes)
