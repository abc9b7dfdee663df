#!/usr/bin/env bash
# A cohort as an array of GPU jobs:  sbatch slurm.sh SLIDES_FOLDER WORKSPACE
# `wsi` must be on the PATH. For nodes without a network, run `wsi models --download` first.
# Submit it again to finish what a time limit cut short.
#SBATCH --job-name=wsi
#SBATCH --array=0-7
#SBATCH --gpus=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --requeue
set -euo pipefail

exec wsi run "$1" --model madensenet --device cuda -o "$2" \
  --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT"
