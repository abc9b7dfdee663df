"""How close `wsi run` comes, on the CPU and as a whole process, to the speed of matrix products.

python benchmarks/limit.py SCRATCH_FOLDER [--model fgdnn]
"""

import argparse
import io
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from measure import WSI, run
from slides import slide
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from wsi_pipeline import PatchStore, tile
from wsi_pipeline.inference.onnx import session_of
from wsi_pipeline.models.checkpoint import BUNDLED, Checkpoint
from wsi_pipeline.models.preprocess import preprocess
from wsi_pipeline.parallel import worker_count

SIDE, SECONDS, COMPARED = 2048, 5, 24


def matrix_rate():
    """FLOP/s in fp32, sustained on all cores, by ONNX Runtime: NumPy and torch are no quicker."""
    graph, matrix = io.BytesIO(), torch.rand(SIDE, SIDE)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            torch.nn.Linear(SIDE, SIDE), matrix, graph, input_names=["x"], dynamo=False
        )
    session = session_of(graph.getvalue())

    def rate(_):
        start, products = time.perf_counter(), 0
        while time.perf_counter() - start < SECONDS:
            session.run(None, {"x": matrix.numpy()})
            products += 1
        return products * 2 * SIDE**3 / (time.perf_counter() - start)

    with ThreadPoolExecutor(worker_count()) as pool:
        return sum(pool.map(rate, range(worker_count())))


def eager(checkpoint, store, table):
    """Plain torch on these rows' windows: its FLOPs for one, and how far its results are off."""
    inputs, network = checkpoint.card.inputs, checkpoint.load()
    centres = np.rint((table[:, :2] + table[:, 2:4] / 2) / store.frame.scale).astype(int)
    centres = np.rint((centres - inputs.stride / 2) / inputs.stride).astype(int) * inputs.stride
    windows = store.stack(centres + inputs.stride // 2, inputs.reach)
    views = preprocess(torch.from_numpy(windows), inputs)
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
        network([view[:1] for view in views])
    with torch.inference_mode():
        difference = np.abs(network(views).softmax(1).numpy() - table[:, 4:]).max()
    return counter.get_total_flops(), difference


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--model", action="append")
    arguments = parser.parse_args()
    scratch = arguments.scratch
    path, out, log = slide(scratch, "20x"), scratch / "out", scratch / "log"
    store = PatchStore(tile(path, scratch / "tiled")[0].output)
    for model in arguments.model or BUNDLED:
        call = [WSI, "run", "--model", model, "--device=cpu", "-o", out]
        run([*call, slide(scratch, "small")], log, out)  # exports the model
        before, cost, after = matrix_rate(), run([*call, path], log, out), matrix_rate()
        table = np.loadtxt(next(out.rglob("predictions.csv")), delimiter=",", skiprows=1)
        flops, difference = eager(Checkpoint.find(model), store, table[:: len(table) // COMPARED])
        rate, limit = len(table) / cost.seconds, (before + after) / 2 / flops
        print(
            f"{model}: {len(table):,} windows in {cost}; {rate:.1f}/s, {rate / limit:.0%} of the"
            f" limit ({flops / 1e9:.2f} GFLOP each; {before / 1e9:.0f} and {after / 1e9:.0f}"
            f" GFLOP/s before and after); within {difference:.1e} of eager torch",
            flush=True,
        )


if __name__ == "__main__":
    main()
