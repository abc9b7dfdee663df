from typing import Annotated

import typer

import wsi_pipeline

from . import options, terminal


def explain(
    model: options.Model,
    inputs: Annotated[
        list[str] | None, typer.Argument(help="Images or slides. Default: the workspace's slides.")
    ] = None,
    output: options.Workspace = options.WORKSPACE,
    class_name: Annotated[
        str | None,
        typer.Option("--class", help="Default: an image's predicted class; for slides the last."),
    ] = None,
    top: Annotated[int, typer.Option(help="How many of the highest-scoring windows.")] = 4,
    input_mpp: options.InputMpp = None,
    mpp: options.ModelMpp = None,
    verbose: options.Verbose = False,
) -> None:
    """Show what a model looked at: Grad-CAM and its own attention maps."""
    with terminal.reporting(verbose):
        pictures = wsi_pipeline.explain(
            inputs or (),
            output,
            model=model,
            class_name=class_name,
            top=top,
            input_mpp=input_mpp,
            mpp=mpp,
            progress=terminal.progress,
        )
    for picture in pictures:
        print(picture)
