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
    min_tissue: Annotated[float, typer.Option(help=options.MIN_TISSUE_HELP)] = 0.01,
    mask: options.Mask = None,
    stain: Annotated[
        Literal["reinhard", "none"], typer.Option(help="Stain normalisation.", case_sensitive=False)
    ] = "reinhard",
    stain_target: Annotated[
        Path | None, typer.Option(help="An image whose colours replace the built-in target.")
    ] = None,
    codec: Annotated[
        Literal["lossless", "jpeg"],
        typer.Option(help="jpeg makes the store several times smaller.", case_sensitive=False),
    ] = "lossless",
    force: options.Force = False,
    workers: options.Workers = None,
    shard: options.Shard = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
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
            codec=codec,
            force=force,
            workers=workers,
            shard=shard,
            scheduler=scheduler,
            progress=terminal.progress,
        )
    terminal.finish(outcomes, as_json)
