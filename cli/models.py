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
        inputs = card.inputs
        scale = f"{inputs.mpp:g} µm/px" if inputs.mpp else "an unknown scale"
        facts = {
            "network": card.architecture + " (compact preset)" * card.compact,
            "classes": ", ".join(card.classes),
            "windows": f"{'/'.join(map(str, inputs.sizes))} px at {scale}, stride {inputs.stride}",
            "stain": inputs.stain.method,
            "trained on": card.training_data,
            "scores": ", ".join(f"{name} {score:.3f}" for name, score in card.scores.items()),
            "needs": ", ".join(f"timm/{name}" for name in card.backbones) or "nothing else",
        }
        print(card.purpose, *(f"  {name:<12}{fact}" for name, fact in facts.items()), "", sep="\n")
    if not names:
        print(f"Architectures for `wsi train`: {', '.join(ARCHITECTURES)}:NAME")
