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
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show tracebacks.")]


def whole_numbers(text: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a list such as 256,512,768.") from None
