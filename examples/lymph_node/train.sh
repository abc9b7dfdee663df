#!/usr/bin/env bash
# Trains the three bundled models into ./runs:  train.sh PCAM_FOLDER
# The folder holds {train,valid}/{normal,tumor} with PatchCamelyon's 96 px tiles.
set -euo pipefail
pcam=$1
here=$(dirname "$0")

python "$here/pretrain_trunk.py" "$pcam" runs/trunk.safetensors
python "$here/make_mosaics.py" "$pcam" runs/mosaics
wsi train runs/mosaics --model runs/trunk.safetensors --recipe "$here/madensenet.toml" -o runs/madensenet
for model in fgdnn amfnet; do
  wsi train "$pcam" --model $model --recipe "$here/$model.toml" -o runs/$model
done
