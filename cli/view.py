import webbrowser
from typing import Annotated

import typer

import wsi_pipeline

from . import options, terminal


def view(
    output: options.Workspace = options.WORKSPACE,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Default: any that is free.")] = 0,
    browser: Annotated[bool, typer.Option("--open", help="Open it in the browser.")] = False,
    verbose: options.Verbose = False,
) -> None:
    """Serve the slides with their heatmaps to a browser on this machine, until Ctrl-C."""

    def announce(address: str) -> None:
        print(address, flush=True)
        if browser:
            webbrowser.open(address)

    with terminal.reporting(verbose):
        wsi_pipeline.view(output, port=port, ready=announce)
