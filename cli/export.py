from typing import Annotated, Literal

import typer

import wsi_pipeline

from . import options, terminal


def export(
    slides: options.SomeSlides = None,
    output: options.Workspace = options.WORKSPACE,
    format: Annotated[
        Literal["stacks", "png", "clam", "trident", "asap", "camelyon"],
        typer.Option(
            help="stacks: plain N×S×S×3 zarr arrays. png: patches in class folders. clam, trident:"
            " coordinates and features. asap: regions as XML. camelyon: detections as CSV.",
            case_sensitive=False,
        ),
    ] = "stacks",
    model: options.ModelName = None,
    groups: options.Groups = None,
    workers: options.Workers = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Write patches, regions or detections in a form that other tools read."""
    with terminal.reporting(verbose):
        outcomes = wsi_pipeline.export(
            slides or (),
            output,
            format=format,
            model=model,
            groups=options.pairs("--group", groups),
            workers=workers,
            progress=terminal.progress,
        )
    terminal.finish(outcomes, as_json)
