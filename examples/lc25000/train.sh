#!/usr/bin/env bash
# Trains a compact FGDNN on LC25000 into ./vit and ./fgdnn:  train.sh DATA
# DATA is the class folders for a random split, or a CSV with a group column for a grouped one.
set -euo pipefail
here=$(dirname "$0")

wsi train "$1" --model timm:vit_tiny_patch16_224.augreg_in21k_ft_in1k --recipe "$here/vit.toml" -o vit
wsi train "$1" --model fgdnn --recipe "$here/fgdnn.toml" -o fgdnn
