from typing import Annotated

import typer

import wsi_pipeline

from . import options, terminal


def models(
    names: Annotated[
        list[str] | None, typer.Argument(help="Models to describe. Default: the bundled ones.")
    ] = None,
    download: Annotated[
        bool, typer.Option("--download", help="Fetch their backbones, for use offline.")
    ] = False,
    verbose: options.Verbose = False,
) -> None:
    """List the models and their cards."""
    from wsi_pipeline.models.registry import ARCHITECTURES

    with terminal.reporting(verbose):
        cards = wsi_pipeline.list_models(names or (), download=download)
    for card in cards:
        facts = (f"  {name:<12}{fact}" for name, fact in card.facts.items())
        print(card.purpose, *facts, "", sep="\n")
    if not names:
        print(f"Architectures for `wsi train`: {', '.join(ARCHITECTURES)}:NAME")
