"""Feed a patch store into a torch model of your own.

wsi tile slide.svs
python own_model.py wsi-out/slide/patches.zarr > scores.csv
"""

import sys

import torch
from torch import nn

from wsi_pipeline import PatchStore

BATCH = 32


def main():
    store = PatchStore(sys.argv[1])
    # An untrained stand-in: put your model here.
    model = nn.Sequential(nn.Conv2d(3, 1, 16, 16), nn.AdaptiveAvgPool2d(1), nn.Flatten(0)).eval()
    print("x,y,score")
    for start in range(0, len(store), BATCH):
        numbers = range(start, min(start + BATCH, len(store)))
        # store[i] has one S×S×3 array for each of store.sizes; this takes the 512 px one.
        patches = torch.stack([torch.from_numpy(store[number][1]) for number in numbers])
        with torch.inference_mode():
            scores = model(patches.permute(0, 3, 1, 2) / 255).sigmoid()
        for (x, y), score in zip(store.centres[numbers], scores.tolist(), strict=True):
            print(f"{x},{y},{score:.6f}")


if __name__ == "__main__":
    main()
