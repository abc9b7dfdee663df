"""`wsi tile` beside hs2p, and `wsi infer` beside a plain loop, as whole processes on one slide.

    python -m venv runs/hs2p && runs/hs2p/bin/pip install "hs2p[openslide]==6.1.0" openslide-bin
    python benchmarks/speed.py --hs2p runs/hs2p/bin/hs2p

Run it on an idle machine.
"""

import argparse
import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from measure import WSI, median, run

from wsi_pipeline.parallel import worker_count
from wsi_pipeline.slides.synthetic import SyntheticSlide

SLIDES = {
    "20x": (SyntheticSlide((21_011, 15_493), 0.499), 256),
    "40x": (SyntheticSlide((43_133, 31_801), 0.2431), 240),  # with no 20× level
}


def hs2p_config(slide, scratch, jpeg):
    (scratch / "hs2p.csv").write_text(f"sample_id,image_path\nslide,{slide}\n")
    config = {
        "csv": str(scratch / "hs2p.csv"),
        "output_dir": str(scratch / "theirs"),
        "save_tiles": True,
        "tiling": {
            "backend": "openslide",
            "params": {"requested_spacing_um": 0.5, "requested_tile_size_px": 512},
            "masks": {"min_coverage": {"tissue": 0.01}},
            "preview": {"save_mask_preview": False, "save_tiling_preview": False},
        },
        "speed": {"num_workers": worker_count(), "jpeg_backend": jpeg},
    }
    (scratch / "hs2p.yaml").write_text(json.dumps(config))
    return scratch / "hs2p.yaml"


def compare_tiling(slide, scratch, hs2p, jpeg, repeats):
    config, ours, theirs = hs2p_config(slide, scratch, jpeg), [], []
    for _ in range(repeats):
        for old in ("ours", "theirs"):
            shutil.rmtree(scratch / old, ignore_errors=True)
        ours.append(run([WSI, "tile", slide, "-o", scratch / "ours"], scratch / "log"))
        centres = (scratch / "log").read_text().split(": ")[-1].strip()
        theirs.append(run([hs2p, config], scratch / "log"))
    with tarfile.open(next((scratch / "theirs").rglob("*.tar"))) as archive:
        tiles = len(archive.getnames())
    ours, theirs = median(ours), median(theirs)
    print(f"  wsi tile: {ours}, {centres}\n  hs2p: {theirs}, {tiles} tiles")
    print(f"  {theirs.seconds / ours.seconds:.2f} times as fast")


def compare_inference(slide, scratch):
    workspace, log = scratch / "ours", scratch / "log"
    infer = [WSI, "infer", "--model=madensenet", "--device=cpu", "-o"]
    run([*infer, scratch / "warm", SyntheticSlide((600, 600)).write(scratch / "warm.svs")], log)
    run([WSI, "tile", slide, "-o", workspace], log)
    ours = run([*infer, workspace], log)
    plain = [sys.executable, Path(__file__).with_name("plain_loop.py"), slide]
    plain.append(workspace / slide.stem / "patches.zarr")
    theirs = run(plain, log)
    run([*plain, "--same-pixels", 96, scratch / "eager.npy"], log)
    eager = np.load(scratch / "eager.npy")
    table = np.loadtxt(next(workspace.rglob("predictions.csv")), delimiter=",", skiprows=1)
    difference = np.abs(table[eager[:, 0].astype(int), 4:] - eager[:, 1:]).max()
    print(f"  wsi infer: {ours}, {len(table)} triplets\n  plain loop: {theirs}")
    print(f"  {theirs.seconds / ours.seconds:.2f} times as fast, and equal to {difference:.1e}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hs2p", type=Path, help="its command; without it, tiling is skipped")
    parser.add_argument("--hs2p-jpeg", choices=["pil", "turbojpeg"], default="pil")
    parser.add_argument("--skip-inference", action="store_true")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for name, (drawing, tile) in SLIDES.items():
        with tempfile.TemporaryDirectory() as folder:
            scratch, with_inference = Path(folder), name == "20x" and not arguments.skip_inference
            if not (arguments.hs2p or with_inference):
                continue
            slide = drawing.write(scratch / f"{name}.svs", tile)
            print(f"{name}, {drawing.size[0]:,} × {drawing.size[1]:,} px, {worker_count()} cores")
            if arguments.hs2p:
                compare_tiling(
                    slide, scratch, arguments.hs2p, arguments.hs2p_jpeg, arguments.repeats
                )
            if with_inference:
                compare_inference(slide, scratch)


if __name__ == "__main__":
    main()
