from pathlib import Path
from typing import Annotated

import typer

import wsi_pipeline

from . import options, terminal


def infer(
    model: Annotated[
        list[str], typer.Option(help=f"{options.MODEL_HELP} Repeat it to run several on one read.")
    ],
    slides: options.SomeSlides = None,
    output: options.Workspace = options.WORKSPACE,
    images: Annotated[
        Path | None, typer.Option(help="Classify this folder of loose images instead of slides.")
    ] = None,
    input_mpp: options.InputMpp = None,
    mpp: options.ModelMpp = None,
    stride: Annotated[
        int | None, typer.Option(help="Working pixels between windows. Default: the model's own.")
    ] = None,
    device: options.Device = "auto",
    batch_size: Annotated[
        int | None, typer.Option(help="Patches in a batch. Default: what suits the device.")
    ] = None,
    tta: options.Tta = False,
    workers: options.Workers = None,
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
            device=device,
            batch_size=batch_size,
            tta=tta,
            workers=workers,
            progress=terminal.progress,
        )
    terminal.finish(outcomes)
