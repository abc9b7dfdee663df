"""First step of the bundled MA-DenseNet: adapt DenseNet-201 to lymph nodes on the middle window.

    python pretrain_trunk.py PCAM_FOLDER runs/trunk.safetensors

One scale costs less than half of three, and every cell of the last feature map is given the class
of the tile beneath it, so a mosaic teaches as much as nine tiles. The result is saved as a whole
MA-DenseNet that starts from this function.
"""

import argparse
from pathlib import Path

import cv2
import mosaics
import numpy as np
import timm
import torch
from sklearn.linear_model import LogisticRegression
from torch.nn import functional

from wsi_pipeline.models.card import Card, Inputs
from wsi_pipeline.models.checkpoint import save_checkpoint
from wsi_pipeline.models.layers import pool_first
from wsi_pipeline.models.madensenet import MADenseNet
from wsi_pipeline.models.network import Blueprint
from wsi_pipeline.models.preprocess import preprocess

SEED, BATCH, RATE, HEAD_BATCHES = 0, 4, 1e-4, 60
CARD = Card(
    name="madensenet-trunk",
    architecture="madensenet",
    task="metastasis detection in H&E",
    organ="lymph node",
    classes=mosaics.CLASSES,
    inputs=Inputs(
        sizes=(256, 512, 768),
        labelled=512,
        stride=512,
        mpp=mosaics.MPP,
        finest_mpp=mosaics.TILE_MPP,
        input_size=224,
        mean=(0.485, 0.456, 0.406),  # the backbone's own
        std=(0.229, 0.224, 0.225),
    ),
    training_data="Mosaics of PatchCamelyon training tiles (Veeling et al. 2018, CC0)",
)
MEAN, STD = (torch.tensor(colour).view(3, 1, 1) for colour in (CARD.inputs.mean, CARD.inputs.std))
# Later convolutions stay as on the hub, which keeps the bundled file small.
TUNED = (
    "conv0",
    "denseblock1",
    "transition1",
    "denseblock2",
    "transition2",
    *(f"denseblock3.denselayer{number}." for number in range(1, 13)),
)


def draw_batch(tiles, random):
    """Middle views, and for each of their 7×7 cells its shares of tumour and of tissue."""
    windows, shares = [], []
    for _ in range(BATCH):
        layout = mosaics.scattered_layout if random.random() < 0.6 else mosaics.lesion_layout
        image, labels = mosaics.mosaic(tiles, layout(random), random)
        windows.append(mosaics.enlarge(image, random))
        masks = np.dstack([labels == 1, labels != mosaics.GLASS]).astype(np.float32)
        shares.append(cv2.resize(masks, (7, 7), interpolation=cv2.INTER_AREA))
    view = preprocess(torch.from_numpy(np.stack(windows)), CARD.inputs)[1]
    tumour, tissue = torch.from_numpy(np.stack(shares)).unbind(-1)
    return (view - MEAN) / STD, tumour, tissue


def fit_head(trunk, tiles, random):
    """A linear head on cached cell features, so that fine-tuning starts with useful gradients."""
    features, labels = [], []
    for _ in range(HEAD_BATCHES):
        view, tumour, tissue = draw_batch(tiles, random)
        with torch.no_grad():
            features.append(trunk(view).permute(0, 2, 3, 1)[tissue > 0.5])
        labels.append((tumour > tissue / 2)[tissue > 0.5])
    fitted = LogisticRegression(C=0.002, max_iter=300).fit(torch.cat(features), torch.cat(labels))
    head = torch.nn.Linear(fitted.n_features_in_, 1)
    head.load_state_dict(
        {"weight": torch.tensor(fitted.coef_), "bias": torch.tensor(fitted.intercept_)}
    )
    return head


def fine_tune(trunk, head, tiles, random, steps):
    for name, parameter in trunk.named_parameters():
        parameter.requires_grad = name.startswith(TUNED) or "norm" in name
    tuned = [p for p in (*trunk.parameters(), *head.parameters()) if p.requires_grad]
    optimizer = torch.optim.AdamW(tuned, RATE, weight_decay=0, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, RATE, total_steps=steps, pct_start=0.05, cycle_momentum=False
    )
    cross_entropy, recent = functional.binary_cross_entropy_with_logits, []
    for step in range(1, steps + 1):
        view, tumour, tissue = draw_batch(tiles, random)
        logits = head(trunk(view).permute(0, 2, 3, 1)).squeeze(-1)
        cells = cross_entropy(logits, tumour / tissue.clamp(min=1e-3), weight=tissue)
        # A window's class is that of its tissue, however much glass surrounds it.
        share = tumour.sum((1, 2)) / tissue.sum((1, 2)).clamp(min=1e-3)
        optimizer.zero_grad()
        (cells + 0.3 * cross_entropy(logits.mean((1, 2)), share)).backward()
        torch.nn.utils.clip_grad_norm_(tuned, 1.0)
        optimizer.step()
        schedule.step()
        recent.append(cells.item())
        if step % 50 == 0:
            print(f"step {step}/{steps}: loss on cells {np.mean(recent[-50:]):.3f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pcam", type=Path, help="folder with train/normal and train/tumor")
    parser.add_argument("output", type=Path)
    parser.add_argument("--steps", type=int, default=1500)
    arguments = parser.parse_args()

    torch.manual_seed(SEED)
    torch.set_flush_denormal(True)  # the pretrained weights hold many, and they are slow
    random = np.random.default_rng(SEED)
    tiles = mosaics.load_tiles(arguments.pcam / "train")
    options = MADenseNet.options_type()
    # Evaluation mode throughout: batches of four are too small to estimate a norm's statistics.
    backbone = timm.create_model(options.backbone, pretrained=True, num_classes=0).eval()
    trunk = backbone.features.to(memory_format=torch.channels_last)
    for name in ("transition1", "transition2", "transition3"):
        setattr(trunk, name, pool_first(getattr(trunk, name)))

    head = fit_head(trunk, tiles, random)
    fine_tune(trunk, head, tiles, random, arguments.steps)

    network = MADenseNet(Blueprint(2, CARD.inputs, lambda _: backbone), options)
    halves = {key: torch.cat([-value, value]) / 2 for key, value in head.state_dict().items()}
    network.head.load_state_dict(halves)
    save_checkpoint(arguments.output, CARD, network)


if __name__ == "__main__":
    main()
