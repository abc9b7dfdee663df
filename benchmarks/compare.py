"""wsi beside TIAToolbox and hs2p, in turn, as whole processes on the same slides and cores.

    python benchmarks/compare.py SCRATCH_FOLDER [--only 20x --only densenet] [--repeats 3]

The peers are installed, and the slides drawn, into that folder. Run it on an idle Linux machine
that has libturbojpeg, for hs2p's quickest encoder.
"""

import argparse
import json
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
from measure import WSI, median, run
from slides import slide
from stand_in import stand_in

from wsi_pipeline import PatchStore
from wsi_pipeline.parallel import worker_count

PEERS = {
    "tiatoolbox": ["tiatoolbox==2.1.3"],
    "hs2p": ["hs2p[openslide]==6.1.0", "PyTurboJPEG<2"],
}
SCRIPTS = Path(__file__).with_name("peers")
TILED = ["20x", "40x", "small", "20x-medium-jp2k", "40x-jp2k", "40x-full-pyramid"]
PREDICTOR_BATCH, PREDICTOR_WORKERS = 4, 0  # its quickest on two cores, of 1–16 and 0–2


def installed(scratch, peer):
    """The folder with its environment's programs."""
    home = scratch / peer
    if not (home / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin" / "pip", "install", "--quiet", *PEERS[peer]], check=True)
        (home / "ready").touch()
    return home / "bin"


def race(scratch, calls, repeats):
    """Print the medians. Each call writes into the folder of its own name, and ours is first."""
    costs = {name: [] for name in calls}
    for _ in range(repeats):
        for name, call in calls.items():
            costs[name].append(run(call, scratch / "log", scratch / "out" / name))
    ours = median(costs["wsi"])
    for name, own in costs.items():
        times = ", ".join(f"{cost.seconds:.1f}" for cost in own)
        print(f"  {name}: {median(own)}; {median(own).seconds / ours.seconds:.1f}× ours ({times})")


def hs2p_call(scratch, path):
    (scratch / "hs2p.csv").write_text(f"sample_id,image_path\nslide,{path}\n")
    config = {
        "csv": str(scratch / "hs2p.csv"),
        "output_dir": str(scratch / "out" / "hs2p"),
        "save_tiles": True,
        "tiling": {
            "backend": "openslide",
            "params": {"requested_spacing_um": 0.5, "requested_tile_size_px": 512},
            "masks": {"min_coverage": {"tissue": 0.01}},
            "preview": {"save_mask_preview": False, "save_tiling_preview": False},
        },
        "speed": {"num_workers": worker_count(), "jpeg_backend": "turbojpeg"},
    }
    (scratch / "hs2p.yaml").write_text(json.dumps(config))
    return [installed(scratch, "hs2p") / "hs2p", scratch / "hs2p.yaml"]


def compare_tiling(scratch, name, repeats):
    path, out, centres = slide(scratch, name), scratch / "out", scratch / "centres.npy"
    ours = [WSI, "tile", path, "-o", out / "wsi"]
    run(ours, scratch / "log", out)
    store = PatchStore(out / "wsi" / path.stem / "patches.zarr")
    np.save(centres, store.centres)
    print(f"wsi tile, {name}: {len(store):,} centres")
    script = installed(scratch, "tiatoolbox") / "python", SCRIPTS / "tiatoolbox_triplets.py"
    theirs = [*script, path, centres, out / "tiatoolbox", worker_count()]
    race(scratch, {"wsi": ours, "tiatoolbox": theirs, "hs2p": hs2p_call(scratch, path)}, repeats)
    with tarfile.open(next((out / "hs2p").rglob("*.tar"))) as archive:
        print(f"  hs2p saved {len(archive.getnames()):,} tiles", flush=True)


def compare_prediction(scratch, repeats):
    path, out = slide(scratch, "all-tissue"), scratch / "out"
    model = stand_in(scratch / "densenet.safetensors", "densenet201.tv_in1k", 224, 224, "none")
    ours = [WSI, "run", "--model", model, "--device=cpu", "-o", out / "wsi"]
    run([*ours, slide(scratch, "small")], scratch / "log", out)  # exports the model
    script = installed(scratch, "tiatoolbox") / "python", SCRIPTS / "tiatoolbox_predictor.py"
    theirs = [*script, path, model, out / "tiatoolbox", PREDICTOR_BATCH, PREDICTOR_WORKERS]
    print("wsi run, DenseNet-201")
    race(scratch, {"wsi": [*ours, path], "tiatoolbox": theirs}, repeats)
    table = np.loadtxt(next((out / "wsi").rglob("predictions.csv")), delimiter=",", skiprows=1)
    other = np.load(out / "tiatoolbox" / "scores.npy")
    np.testing.assert_array_equal(table[:, :2], other[:, :2])
    difference = np.abs(table[:, 4:] - other[:, 2:]).max()
    print(f"  the same {len(table):,} windows; probabilities differ by at most {difference:.1e}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--only", action="append", choices=[*TILED, "densenet"])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    scratch = arguments.scratch.absolute()
    scratch.mkdir(parents=True, exist_ok=True)
    for name in arguments.only or [*TILED, "densenet"]:
        if name == "densenet":
            compare_prediction(scratch, arguments.repeats)
        else:
            compare_tiling(scratch, name, arguments.repeats)


if __name__ == "__main__":
    main()
