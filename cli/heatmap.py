import wsi_pipeline

from . import options, terminal


def heatmap(
    slides: options.SomeSlides = None,
    output: options.Workspace = options.WORKSPACE,
    model: options.ModelName = None,
    class_name: options.ClassName = None,
    threshold: options.Threshold = 0.5,
    force: options.Force = False,
    workers: options.Workers = None,
    shard: options.Shard = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Stitch predictions into heatmaps, regions and report.html."""
    with terminal.reporting(verbose):
        outcomes = wsi_pipeline.heatmap(
            slides or (),
            output,
            model=model,
            class_name=class_name,
            threshold=threshold,
            force=force,
            workers=workers,
            shard=shard,
            scheduler=scheduler,
            progress=terminal.progress,
        )
    terminal.finish(outcomes, as_json)
