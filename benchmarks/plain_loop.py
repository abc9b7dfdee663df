"""What a lab would write by hand: OpenSlide, a DataLoader and eager torch, with autocast on CUDA.

    python plain_loop.py SLIDE STORE [--device cuda]

It is given the centres and the stain transform, so it is spared the work of finding them. It
prints the seconds that the loop would take at its pace after the first batch.
"""

import argparse
import time

import cv2
import numpy as np
import openslide
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

from wsi_pipeline import PatchStore
from wsi_pipeline.models.checkpoint import Checkpoint
from wsi_pipeline.parallel import worker_count


def views_of(window, inputs):
    views = []
    for size in inputs.sizes:
        margin = (inputs.reach - size) // 2
        view = Image.fromarray(window[margin : margin + size, margin : margin + size])
        if (detail := round(size * inputs.mpp / inputs.finest_mpp)) < inputs.input_size:
            view = view.resize((detail, detail), Image.BILINEAR)
        view = view.resize((inputs.input_size,) * 2, Image.BILINEAR)
        views.append(torch.tensor(np.array(view)).permute(2, 0, 1).contiguous() / 255)
    return views


class Windows(Dataset):
    def __init__(self, path, centres, settings, inputs):
        self.path, self.centres, self.settings, self.inputs = path, centres, settings, inputs
        self.slide = None

    def __len__(self):
        return len(self.centres)

    def __getitem__(self, index):
        self.slide = self.slide or openslide.OpenSlide(self.path)
        side = round(self.inputs.reach * self.settings.frame.scale[0])
        region = self.slide.read_region((self.centres[index] - side // 2).tolist(), 0, (side, side))
        window = np.array(region.convert("RGB").resize((self.inputs.reach,) * 2, Image.BOX))
        return views_of(self.settings.transform.map(window), self.inputs)


def one_thread(worker):
    cv2.setNumThreads(1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slide")
    parser.add_argument("store", type=PatchStore)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    store, checkpoint, device = arguments.store, Checkpoint.find("madensenet"), arguments.device
    network, on_gpu = checkpoint.load().to(device), device == "cuda"
    loader = DataLoader(
        Windows(arguments.slide, store.centres, store.settings, checkpoint.card.inputs),
        batch_size=32 if on_gpu else 8,
        num_workers=worker_count() - 1,
        pin_memory=on_gpu,
        worker_init_fn=one_thread,
        multiprocessing_context="spawn",
    )
    finished = []
    with torch.inference_mode(), torch.autocast(device, enabled=on_gpu):
        for views in loader:
            network([view.to(device, non_blocking=True) for view in views]).softmax(1).cpu()
            finished.append(time.perf_counter())
    print((finished[-1] - finished[0]) * len(finished) / (len(finished) - 1))


if __name__ == "__main__":
    main()
