from pathlib import Path
from typing import Annotated

import typer

import wsi_pipeline

from . import options, terminal


def infer(
    model: options.Models,
    slides: options.SomeSlides = None,
    output: options.Workspace = options.WORKSPACE,
    images: Annotated[
        Path | None, typer.Option(help="Score this folder of loose images instead of slides.")
    ] = None,
    input_mpp: options.InputMpp = None,
    mpp: options.ModelMpp = None,
    stride: options.Stride = None,
    embeddings: options.Embeddings = False,
    device: options.Device = "auto",
    batch_size: options.BatchSize = None,
    tta: options.Tta = False,
    force: options.Force = False,
    workers: options.Workers = None,
    shard: options.Shard = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Predict class probabilities for every window of tissue."""
    with terminal.reporting(verbose):
        outcomes = wsi_pipeline.infer(
            slides or (),
            output,
            model=model,
            images=images,
            input_mpp=input_mpp,
            mpp=mpp,
            stride=stride,
            embeddings=embeddings,
            device=device,
            batch_size=batch_size,
            tta=tta,
            force=force,
            workers=workers,
            shard=shard,
            scheduler=scheduler,
            progress=terminal.progress,
        )
    terminal.finish(outcomes, as_json)
