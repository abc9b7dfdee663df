#!/usr/bin/env bash
# A cohort on this machine's GPUs:  docker.sh SLIDES_FOLDER WORKSPACE
# Build the image first, in the repository's root:  docker build -t wsi .
set -euo pipefail
mkdir -p "$2"
slides=$(realpath "$1")
workspace=$(realpath "$2")

# The slides keep their path, so that `wsi view` finds them from outside the container too.
docker run --rm --gpus all --network none --user "$(id -u):$(id -g)" \
  --volume "$slides:$slides:ro" --volume "$workspace:$workspace" \
  wsi run "$slides" --model madensenet --device cuda -o "$workspace"
