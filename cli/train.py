from pathlib import Path
from typing import Annotated, Literal

import typer

import wsi_pipeline

from . import options, terminal

Count = int | None


def train(
    data: options.Data,
    model: Annotated[
        str,
        typer.Option(
            help="madensenet, fgdnn, amfnet, cpmjanet or timm:NAME; or a run, a checkpoint or"
            " bundled:NAME to fine-tune."
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The run's folder.")],
    recipe: Annotated[
        Path | None, typer.Option(help="A TOML file that overrides the paper's recipe.")
    ] = None,
    backbone: Annotated[
        str | None, typer.Option(help="A timm model in place of the paper's.")
    ] = None,
    compact: Annotated[bool, typer.Option("--compact", help="The preset for CPUs.")] = False,
    frozen_backbone: Annotated[
        bool, typer.Option("--frozen-backbone", help="Fit only the head, in one pass.")
    ] = False,
    epochs: Count = None,
    batch_size: Count = None,
    seed: Count = None,
    mpp: Annotated[float | None, typer.Option(help="The working resolution in µm/px.")] = None,
    input_mpp: options.InputMpp = None,
    sizes: Annotated[str | None, typer.Option(help="Sides of the model's windows.")] = None,
    stain: Literal["reinhard", "none"] | None = None,
    patches_per_slide: Annotated[Count, typer.Option(help="At most, for each class.")] = None,
    classes: Annotated[
        str | None,
        typer.Option(help="The classes in order, from normal to the one that is mapped."),
    ] = None,
    groups: options.Groups = None,
    option: Annotated[
        list[str] | None, typer.Option(help="NAME=VALUE for the network, such as fusion=false.")
    ] = None,
    folds: Annotated[Count, typer.Option(help="Cross-validate over this many folds.")] = None,
    fold: Annotated[Count, typer.Option(help="Train only this fold.")] = None,
    workspace: Annotated[Path, typer.Option(help="Reuse the stores here.")] = options.WORKSPACE,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count the windows.")] = False,
    device: options.Device = "auto",
    workers: options.Workers = None,
    verbose: options.Verbose = False,
) -> None:
    """Train a model on labelled images or annotated slides."""
    settings = {
        "compact": compact or None,
        "frozen_backbone": frozen_backbone or None,
        "epochs": epochs,
        "batch_size": batch_size,
        "seed": seed,
        "mpp": mpp,
        "input_mpp": input_mpp,
        "sizes": options.whole_numbers(sizes) if sizes else None,
        "stain": stain,
        "classes": [name.strip() for name in classes.split(",")] if classes else None,
        "patches_per_slide": patches_per_slide,
        "groups": options.pairs("--group", groups),
        "options": options.pairs("--option", option) | ({"backbone": backbone} if backbone else {}),
    }
    with terminal.reporting(verbose):
        runs = wsi_pipeline.train(
            data,
            output,
            model=model,
            recipe=recipe,
            folds=folds,
            fold=fold,
            workspace=workspace,
            dry_run=dry_run,
            device=device,
            workers=workers,
            progress=terminal.progress,
            **{key: value for key, value in settings.items() if value is not None},
        )
    for run in runs:
        print(run.folder)
        for part, counts in run.windows.items():
            print(f"  {part} windows: {', '.join(f'{n:,} {name}' for name, n in counts.items())}")
        for name, score in run.scores.items():
            print(f"  {name.replace('_', ' ')}: {score:.4f}")
    if len(runs) > 1 and not dry_run:
        from wsi_pipeline.training.folds import mean_and_deviation

        for name, spread in mean_and_deviation([run.scores for run in runs]).items():
            print(f"{name.replace('_', ' ')}: {spread['mean']:.4f} ± {spread['std']:.4f}")
