"""DenseNet-201 through TIAToolbox's PatchPredictor:  SLIDE CHECKPOINT OUTPUT BATCH WORKERS

It scores every window of 224 px at 0.5 µm/px, and leaves the probabilities in OUTPUT/scores.npy.
"""

import sys
from pathlib import Path

import numpy as np
import torch
import zarr
from safetensors.torch import load_file
from tiatoolbox.models import IOPatchPredictorConfig, PatchPredictor
from tiatoolbox.models.architecture import vanilla
from tiatoolbox.models.architecture.vanilla import CNNModel
from torchvision.models import densenet201

slide, checkpoint, output = map(Path, sys.argv[1:4])
batch, workers = map(int, sys.argv[4:])
torch.set_flush_denormal(True)

# Spared the download of ImageNet's weights, which would be replaced at once.
vanilla._get_architecture = lambda _: densenet201().features.append(torch.nn.ReLU())
model, tensors = CNNModel("densenet201", num_classes=2), load_file(checkpoint)
names = {"backbone.features.": "feat_extract.", "head.": "classifier."}
model.load_state_dict(
    {
        key.replace(old, new): tensor
        for key, tensor in tensors.items()
        for old, new in names.items()
        if key.startswith(old)
    }
)
model.preproc_func = lambda pixels: (pixels / np.float32(255) - 0.5) / 0.25

windows = IOPatchPredictorConfig([{"units": "mpp", "resolution": 0.5}], (224, 224), (224, 224))
(saved,) = (
    PatchPredictor(model, batch, workers)
    .run(
        [slide],
        patch_mode=False,
        ioconfig=windows,
        auto_get_mask=False,
        save_dir=output,
        output_type="zarr",
        return_probabilities=True,
    )
    .values()
)
results = zarr.open(saved)
np.save(output / "scores.npy", np.hstack([results["coordinates"][:, :2], results["probabilities"]]))
