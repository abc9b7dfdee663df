import json
from typing import Annotated, Any, Literal

import typer

import wsi_pipeline

from . import options, terminal

_METRICS = ("accuracy", "precision", "recall", "f1", "auc")


def evaluate(
    data: options.Data,
    model: options.Model,
    output: options.Workspace = options.WORKSPACE,
    split: Annotated[
        Literal["train", "valid", "test", "all"] | None,
        typer.Option(help="Default: test, or else valid, or else all."),
    ] = None,
    input_mpp: options.InputMpp = None,
    mpp: options.ModelMpp = None,
    groups: options.Groups = None,
    as_json: options.Json = False,
    device: options.Device = "auto",
    tta: options.Tta = False,
    workers: options.Workers = None,
    verbose: options.Verbose = False,
) -> None:
    """Measure a model against labelled images or slides."""
    with terminal.reporting(verbose):
        report = wsi_pipeline.evaluate(
            data,
            output,
            model=model,
            split=split,
            input_mpp=input_mpp,
            mpp=mpp,
            groups=options.pairs("--group", groups),
            device=device,
            tta=tta,
            workers=workers,
            progress=terminal.progress,
        )
    if as_json:
        print(json.dumps(report))
        return
    masks = "dice" in report
    (_print_overlaps if masks else _print_table)(f"{report['unit']}s", report)
    for level in ("patients", "slides"):
        if level in report and (masks or level != f"{report['unit']}s"):
            _print_table(level, report[level])
    if froc := report.get("froc"):
        print(f"FROC {froc['score']:.3f} over {froc['lesions']} lesions on {froc['slides']} slides")
    print(f"Saved in {report['folder']}")


def _print_overlaps(units: str, report: dict[str, Any]) -> None:
    print(f"Means over {report['n']:,} {units}, with 95% intervals")
    for name in filter(report.__contains__, ("dice", "iou", "f_measure", "s_measure", "mae")):
        bounds = report["intervals"].get(name)
        print(
            f"  {name:<11}{report[name]:.3f}",
            f"({bounds[0]:.3f}-{bounds[1]:.3f})" if bounds else "",
        )


def _print_table(units: str, report: dict[str, Any]) -> None:
    def figures(scores: dict[str, Any]) -> list[str]:
        return [
            f"{scores['n']:,}",
            *("-" if scores[m] is None else f"{scores[m]:.3f}" for m in _METRICS),
        ]

    bounds = [report["intervals"].get(metric) for metric in _METRICS]
    rows = [
        (units, ["n", *_METRICS]),
        *((name, figures(scores)) for name, scores in report["classes"].items()),
        ("all (macro)", figures(report)),
        ("95% interval", ["", *(f"{b[0]:.3f}-{b[1]:.3f}" if b else "-" for b in bounds)]),
    ]
    width = max(len(name) for name, _ in rows)
    for name, cells in rows:
        print(f"{name:<{width}}{''.join(f'{cell:>13}' for cell in cells)}")
    print()
