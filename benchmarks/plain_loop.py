"""What a lab would write by hand: OpenSlide, a DataLoader and eager torch at batch 8.

    python plain_loop.py SLIDE STORE [--same-pixels N OUTPUT]

It is given the centres and the stain transform, so it is spared the work of finding them. With
--same-pixels it scores N of the store's patches instead, for a check of the probabilities.
"""

import argparse

import numpy as np
import openslide
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

from wsi_pipeline import PatchStore
from wsi_pipeline.models.checkpoint import Checkpoint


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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slide")
    parser.add_argument("store", type=PatchStore)
    parser.add_argument("--same-pixels", nargs=2, metavar=("N", "OUTPUT"))
    arguments = parser.parse_args()
    store, checkpoint = arguments.store, Checkpoint.find("madensenet")
    inputs, network = checkpoint.card.inputs, checkpoint.load()
    if arguments.same_pixels:
        chosen = np.linspace(0, len(store) - 1, int(arguments.same_pixels[0])).astype(int)
        loader = DataLoader([views_of(store[index][-1], inputs) for index in chosen], 8)
    else:
        windows = Windows(arguments.slide, store.centres, store.settings, inputs)
        loader = DataLoader(windows, 8, num_workers=1, multiprocessing_context="spawn")
    with torch.inference_mode():
        probabilities = torch.cat([network(views).softmax(1) for views in loader]).numpy()
    if arguments.same_pixels:
        np.save(arguments.same_pixels[1], np.column_stack([chosen, probabilities]))


if __name__ == "__main__":
    main()
