"""Time and memory of every command and of the Python API, at one size and at ten times it.

    python benchmarks/scaling.py SCRATCH_FOLDER [--only cohort]

The model is a small one with random weights, so that its own work hides nothing.
"""

import argparse
import os
import re
import subprocess
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch
from urllib.parse import urlsplit

import cv2
import numpy as np
from huggingface_hub.constants import HF_HOME
from measure import WSI, median, run
from slides import cohort, slide
from stand_in import stand_in

import wsi_pipeline as wsi


class Bench:
    def __init__(self, scratch):
        self.scratch, self.out, self.log = scratch, scratch / "out", scratch / "log"
        self.model = stand_in(scratch / "small.safetensors", "test_resnet", 512, 32)
        run([WSI, "run", slide(scratch, "small"), "--model", self.model, "-o", self.out], self.log)

    def time(self, label, *call, fresh=False):
        cost = run([WSI, *call, "-o", self.out], self.log, self.out if fresh else None)
        print(f"  {label}: {cost}", flush=True)

    def start(self):
        path = slide(self.scratch, "small")
        for call in (["--help"], ["info", path], ["models"], ["tile", path, "-o", self.out]):
            cost = median([run([WSI, *call], self.log, self.out) for _ in range(7)])
            print(f"  {call[0]}: {cost.seconds:.2f} s")

    def commands(self):
        for name in ("20x-tenth", "20x"):
            print(f" {name}")
            path = slide(self.scratch, name)
            self.time("run", "run", path, "--model", self.model, fresh=True)
            self.time("tile --codec jpeg", "tile", path, "--codec=jpeg", fresh=True)
            self.time("tile", "tile", path, fresh=True)
            self.time("infer --embeddings", "infer", "--model", self.model, "--embeddings")
            self.time("heatmap", "heatmap")
            self.time("explain", "explain", "--model", self.model)
            for form in ("stacks", "png", "clam", "trident", "asap", "camelyon"):
                self.time(f"export {form}", "export", "--format", form)
            self._api(wsi.PatchStore(self.out / name / "patches.zarr"))

    def _api(self, store):
        from torch.utils.data import DataLoader

        shuffled = np.random.default_rng(0).permutation(len(store))
        dataset = wsi.PatchDataset(store.path)
        ways = {
            "PatchStore in order": lambda: store,
            "PatchStore at random": lambda: map(store.__getitem__, shuffled),
            "PatchDataset in a shuffling DataLoader": lambda: DataLoader(dataset, 8, shuffle=True),
        }
        for label, items in ways.items():
            start = time.perf_counter()
            for _ in items():
                pass
            print(f"  {label}: {len(store) / (time.perf_counter() - start):,.0f} triplets/s")

    def training(self):
        for count in (4, 40):
            table = annotated(self.scratch, count)
            train = "train", table, "--epochs=1", "--patches-per-slide=32", "--batch-size=8"
            self.time(f"train, {count} slides", *train, "--model", self.model, fresh=True)
            self.time("evaluate", "evaluate", table, "--model", self.model, "--split=train")
            for model in ("madensenet", "fgdnn", "amfnet") if count == 4 else ():
                self.time(f"train {model}", *train, f"--model=bundled:{model}", fresh=True)
                print("   ", re.search("Waited.*", self.log.read_text())[0])

    def cohort(self):
        for count in (50, 500):
            slides = cohort(self.scratch, "tiny", count)
            self.time(f"run, {count} slides", "run", slides, "--model", self.model, fresh=True)
            self.time("the same again", "run", slides, "--model", self.model)
            self.time(f"tile, {count} slides", "tile", slides, fresh=True)
        call = "run", cohort(self.scratch, "20x-tenth", 5), "--model=madensenet"
        with (
            TemporaryDirectory() as no_exports,
            patch.dict(os.environ, XDG_CACHE_HOME=no_exports, HF_HOME=HF_HOME),
        ):
            self.time("madensenet's first run, 5 slides", *call, fresh=True)
            self.time("a later one", *call, fresh=True)

    def heatmap(self):
        huge = slide(self.scratch, "huge")
        self.time("tile --codec jpeg", "tile", huge, "--codec=jpeg", fresh=True)
        model = stand_in(self.scratch / "dense.safetensors", "test_resnet", 326, 32)
        self.time("infer", "infer", huge, "--model", model, fresh=True)
        (file,) = self.out.rglob("predictions.csv")
        header, table = (
            file.read_text().splitlines()[0],
            np.loadtxt(file, delimiter=",", skiprows=1),
        )
        table[:, 5] = np.random.default_rng(0).random(len(table)).round(6)  # a great many regions
        table[:, 4] = 1 - table[:, 5]
        np.savetxt(file, table, "%.10g", ",", header=header, comments="")
        self.time(f"heatmap of {len(table):,} predictions", "heatmap")
        with subprocess.Popen([WSI, "view", "-o", self.out], stdout=subprocess.PIPE) as server:
            try:
                self._view(urlsplit(server.stdout.readline().decode().strip()))
            finally:
                server.terminate()

    def _view(self, address):
        random = np.random.default_rng(0)
        with closing(HTTPConnection(address.netloc)) as connection:
            for kind in ("tile", "heat"):
                times = []
                for zoom in random.integers(10, size=300):
                    column, row = (random.uniform(0.2, 0.8, 2) * 100_000 / 2 ** (17 - zoom)).astype(
                        int
                    )
                    start = time.perf_counter()
                    place = f"{kind}/{zoom}/{column}/{row}?id=huge&model=dense&class=1"
                    connection.request("GET", address.path + place)
                    reply = connection.getresponse()
                    assert reply.read() and reply.status == 200
                    times.append(1000 * (time.perf_counter() - start))
                middle, high = np.percentile(times, [50, 95])
                print(f"  view, {kind}: median {middle:.1f} ms, 95th percentile {high:.1f} ms")


def annotated(scratch, count):
    """A manifest in which every other slide has a lesion."""
    folder = cohort(scratch, "20x-tenth", count, distinct=True)
    lesion = cv2.circle(np.zeros((104, 141), np.uint8), (90, 44), 20, 255, cv2.FILLED)
    cv2.imwrite(folder / "lesion.png", lesion)
    labels, splits = ("normal,", "tumor,lesion.png"), ("valid", "train")
    rows = [f"{n}.svs,{labels[n % 2]},{splits[n > 1]}" for n in range(count)]
    (folder / "labels.csv").write_text("\n".join(["path,label,annotation,split", *rows]))
    return folder / "labels.csv"


def main():
    parts = ["start", "commands", "training", "cohort", "heatmap"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--only", action="append", choices=parts)
    arguments = parser.parse_args()
    arguments.scratch.mkdir(parents=True, exist_ok=True)
    bench = Bench(arguments.scratch)
    for part in arguments.only or parts:
        print(part)
        getattr(bench, part)()


if __name__ == "__main__":
    main()
