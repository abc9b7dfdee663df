"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

WORKSPACE = Path("wsi-out")

Slides = Annotated[
    list[Path],
    typer.Argument(help="Slides, folders of slides, or a manifest CSV.", show_default=False),
]
SomeSlides = Annotated[
    list[Path] | None,
    typer.Argument(
        help="Slides, folders or a manifest CSV. Default: all that the workspace holds."
    ),
]
Workspace = Annotated[Path, typer.Option("--output", "-o", help="The workspace folder.")]
InputMpp = Annotated[
    float | None,
    typer.Option(help="The input's own µm/px, where the file states none or a wrong one."),
]
Workers = Annotated[
    int | None, typer.Option(help="CPU cores to use. Default: all that this process may use.")
]
Data = Annotated[
    Path, typer.Argument(help="Class folders, a CSV of images, or a manifest of slides.")
]
Groups = Annotated[
    list[str] | None,
    typer.Option(
        "--group", help="NAME=CLASS, NAME=exclude or NAME=ignore for an annotation group."
    ),
]
MODEL_HELP = "A bundled name, a training run's folder, a checkpoint file or hf:ORG/REPO."
Model = Annotated[str, typer.Option(help=MODEL_HELP)]
ModelMpp = Annotated[
    float | None, typer.Option(help="The µm/px of a model that was trained without a known scale.")
]
Tta = Annotated[
    bool, typer.Option("--tta", help="Average over flips and quarter turns; 8× the work.")
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show tracebacks.")]


def whole_numbers(text: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a list such as 256,512,768.") from None


def pairs(option: str, texts: list[str] | None) -> dict[str, str]:
    if wrong := [text for text in texts or [] if "=" not in text]:
        raise typer.BadParameter(f"{option} takes NAME=VALUE, not {wrong[0]!r}.")
    return dict(text.rsplit("=", 1) for text in texts or [])
