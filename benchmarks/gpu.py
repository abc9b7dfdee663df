"""`wsi run --model madensenet` on one GPU, beside a plain DataLoader loop, as whole processes.

python benchmarks/gpu.py SCRATCH_FOLDER [--slides 24]
"""

import argparse
import json
import sys
from pathlib import Path

from measure import WSI, run
from slides import cohort, slide

from wsi_pipeline import PatchStore
from wsi_pipeline.parallel import worker_count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--slides", type=int, default=24, help="of about 10,000 triplets each")
    parser.add_argument("--skip-plain-loop", action="store_true")
    arguments = parser.parse_args()
    scratch = arguments.scratch
    workspace, log = scratch / "out", scratch / "log"
    slides = cohort(scratch, "20x-large", arguments.slides)

    call = [WSI, "run", slides, "--model=madensenet", "--device=cuda", "-o", workspace]
    ours = run(call, log, workspace)
    summaries = [json.loads(file.read_bytes()) for file in workspace.glob("*/*/summary.json")]
    triplets, computing, waiting = (
        sum(summary[key] for summary in summaries)
        for key in ("patches", "seconds_computing", "seconds_waiting_for_pixels")
    )
    rate = triplets / ours.seconds
    print(f"{summaries[0]['device']}, {worker_count()} cores")
    print(f"wsi run: {triplets:,} triplets in {ours}: {rate:,.0f}/s")
    print(f"  computing {computing:.1f} s; waiting for pixels {waiting:.1f} s", flush=True)
    if arguments.skip_plain_loop:
        return

    one = slide(scratch, "20x-large")
    tiling = run([WSI, "tile", one, "--codec=jpeg", "--force", "-o", scratch / "tiled"], log)
    store = scratch / "tiled" / one.stem / "patches.zarr"
    print(f"wsi tile --codec jpeg, one slide: {tiling}")
    plain = [sys.executable, Path(__file__).with_name("plain_loop.py"), one, store, "--device=cuda"]
    theirs, count = run(plain, log), len(PatchStore(store))
    in_loop = count / float(log.read_text().split()[-1])
    print(f"plain loop: {count:,} triplets in {theirs}; {in_loop:,.0f}/s once it has started")
    print(f"  wsi run, start included, is {rate / in_loop:.1f} times as fast as that")


if __name__ == "__main__":
    main()
