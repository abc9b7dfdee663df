import typer

import wsi_pipeline

from . import options, terminal


def info(
    slides: options.Slides, input_mpp: options.InputMpp = None, verbose: options.Verbose = False
) -> None:
    """Show slides' size, resolution and pyramid."""
    with terminal.reporting(verbose):
        found = wsi_pipeline.info(slides, input_mpp=input_mpp)
    for slide in found:
        if not slide.levels:
            continue
        width, height = slide.levels[0].size
        print(
            f"{slide.path}\n  reader      {slide.reader}\n  size        {width:,} × {height:,} px"
        )
        if slide.mpp:
            across, down = slide.mpp
            print(f"  resolution  {across:.4g} × {down:.4g} µm/px")
            print(f"  extent      {width * across / 1000:.2f} × {height * down / 1000:.2f} mm")
        else:
            print("  resolution  unknown")
        for level in slide.levels:
            size = f"{level.size[0]:,} × {level.size[1]:,} px"
            print(f"  level {level.index:<5} {size}, 1/{level.downsample[0]:.5g}")
    if not all(slide.levels for slide in found):
        raise typer.Exit(1)
