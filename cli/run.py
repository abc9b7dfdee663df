from typing import Annotated

import typer

import wsi_pipeline

from . import options, terminal


def run(
    model: options.Models,
    slides: options.SomeSlides = None,
    output: options.Workspace = options.WORKSPACE,
    input_mpp: options.InputMpp = None,
    mpp: options.ModelMpp = None,
    mask: options.Mask = None,
    min_tissue: Annotated[float | None, typer.Option(help=options.MIN_TISSUE_HELP)] = None,
    stride: options.Stride = None,
    threshold: options.Threshold = 0.5,
    class_name: options.ClassName = None,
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
    """Go from slides to heatmaps in one pass, storing no pixels."""
    with terminal.reporting(verbose):
        outcomes = wsi_pipeline.run(
            slides or (),
            output,
            model=model,
            input_mpp=input_mpp,
            mpp=mpp,
            mask=mask,
            min_tissue=min_tissue,
            stride=stride,
            threshold=threshold,
            class_name=class_name,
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
