#!/usr/bin/env bash
# Trains the three bundled models into ./runs:  train.sh PCAM_FOLDER
# The folder holds {train,valid}/{normal,tumor} with PatchCamelyon's 96 px tiles.
set -euo pipefail
pcam=$1
here=$(dirname "$0")

python "$here/pretrain_trunk.py" "$pcam" runs/trunk.safetensors
python "$here/make_mosaics.py" "$pcam" runs/mosaics
wsi train runs/mosaics --model runs/trunk.safetensors --recipe "$here/madensenet-scales.toml" -o runs/scales
python "$here/make_mosaics.py" "$pcam" runs/mirrored --mirrored
wsi train runs/mirrored --model runs/scales --recipe "$here/madensenet-head.toml" -o runs/madensenet

wsi train "$pcam" --model timm:vit_tiny_patch16_224.augreg_in21k_ft_in1k --recipe "$here/vit.toml" -o runs/vit
wsi train "$pcam" --model fgdnn --recipe "$here/fgdnn.toml" -o runs/fgdnn

wsi train "$pcam" --model amfnet --recipe "$here/amfnet.toml" -o runs/amfnet
