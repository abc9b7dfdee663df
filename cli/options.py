"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

WORKSPACE = Path("wsi-out")

# Text and not paths, which would fold the two slashes of an address into one.
_SLIDES = "Slides, folders, s3:// or https:// addresses, or a manifest CSV."
Slides = Annotated[list[str], typer.Argument(help=_SLIDES, show_default=False)]
SomeSlides = Annotated[
    list[str] | None, typer.Argument(help=f"{_SLIDES} Default: all that the workspace holds.")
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
    Path, typer.Argument(help="Class folders, images/ with masks/, or a CSV of images or slides.")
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
Models = Annotated[
    list[str], typer.Option("--model", help=f"{MODEL_HELP} Repeat it to run several on one read.")
]
ModelName = Annotated[str | None, typer.Option(help="The name of a model that has predictions.")]
Stride = Annotated[
    int | None, typer.Option(help="Working pixels between windows. Default: the model's own.")
]
BatchSize = Annotated[
    int | None, typer.Option(help="Patches in a batch. Default: what suits the device.")
]
Embeddings = Annotated[
    bool,
    typer.Option("--embeddings", help="Save each patch's features too. --model may be timm:NAME."),
]
Mask = Annotated[
    str | None,
    typer.Option(
        help="Your own tissue mask: an image, or XML or GeoJSON outlines. The workspace remembers"
        " it until you give `auto`."
    ),
]
MIN_TISSUE_HELP = "The share of tissue in the middle patch that keeps a centre."
Threshold = Annotated[float, typer.Option(help="The probability at which a region starts.")]
ClassName = Annotated[
    str | None,
    typer.Option("--class", help="The class to map. Default: the second of two; of more, all."),
]
Force = Annotated[bool, typer.Option("--force", help="Also redo what is finished.")]
Shard = Annotated[
    str | None, typer.Option(metavar="I/N", help="Do only the Ith of N parts, as in an array job.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask scheduler's cluster.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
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
