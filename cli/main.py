"""The entry point."""

from typing import Annotated

import typer

from .demo import demo
from .evaluate import evaluate
from .explain import explain
from .export import export
from .heatmap import heatmap
from .infer import infer
from .info import info
from .models import models
from .run import run
from .tile import tile
from .train import train
from .view import view

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS = demo, run, view, info, tile, infer, heatmap, export, models, train, evaluate, explain
for command in _COMMANDS:
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"wsi-pipeline {version('wsi-pipeline')}")
        raise typer.Exit


@app.callback()
def wsi(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Whole-slide pathology images to heatmaps. For research, not diagnosis.

    Try `wsi demo`. Then `wsi run SLIDES --model madensenet`, and `wsi view`.
    """
