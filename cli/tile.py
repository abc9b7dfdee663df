from pathlib import Path
from typing import Annotated, Literal

import typer

import wsi_pipeline

from . import options, terminal


def tile(
    slides: options.Slides,
    output: options.Workspace = options.WORKSPACE,
    mpp: Annotated[float, typer.Option(help="The working resolution in µm/px.")] = 0.5,
    input_mpp: options.InputMpp = None,
    sizes: Annotated[str, typer.Option(help="Sides of the concentric patches.")] = "256,512,768",
    stride: Annotated[int, typer.Option(help="Working pixels between centres.")] = 512,
    min_tissue: Annotated[
        float, typer.Option(help="The share of tissue in the middle patch that keeps a centre.")
    ] = 0.01,
    mask: Annotated[
        Path | None,
        typer.Option(help="Your own tissue mask: an image, or XML or GeoJSON outlines."),
    ] = None,
    stain: Annotated[
        Literal["reinhard", "none"], typer.Option(help="Stain normalisation.", case_sensitive=False)
    ] = "reinhard",
    stain_target: Annotated[
        Path | None, typer.Option(help="An image whose colours replace the built-in target.")
    ] = None,
    workers: options.Workers = None,
    verbose: options.Verbose = False,
) -> None:
    """Find tissue, normalise its stain and store it as patches."""
    with terminal.reporting(verbose):
        outcomes = wsi_pipeline.tile(
            slides,
            output,
            mpp=mpp,
            input_mpp=input_mpp,
            sizes=options.whole_numbers(sizes),
            stride=stride,
            min_tissue=min_tissue,
            mask=mask,
            stain=stain,
            stain_target=stain_target,
            workers=workers,
            progress=terminal.progress,
        )
    terminal.finish(outcomes)
