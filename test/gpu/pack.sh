#!/bin/bash
# Usage: pack.sh YOLOX_CHECKOUT OUT.tar.gz
# Packs what a GPU machine with PyTorch and cuDNN, but no Go and no network, needs. Use make gpu-bundle.
set -euo pipefail
peer=$1 out=$2
if [[ ! -f $peer/yolox/__init__.py ]]; then
    echo "Give PEER=DIR, a checkout of https://github.com/Megvii-BaseDetection/YOLOX; '$peer' is none." >&2
    exit 2
fi

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
bundle=$stage/gpu-bundle
mkdir -p "$bundle"/{goyolox,YOLOX,shared/data/{bccd,weights}} "$(dirname "$out")"

cp -r test/gpu/bundle/. test/peers/upstream_step.py "$bundle"
# The tests look for ../shared from the folder of go.mod.
cp go.mod "$bundle/goyolox"
strip -o "$bundle/goyolox/goyolox" bin/goyolox
strip -o "$bundle/goyolox/gpu.test" .tools/gpu.test
cp -r "$peer"/{yolox,exps,LICENSE} "$bundle/YOLOX"
cp -r --no-preserve=mode ../shared/golden "$bundle/shared"
cp -r --no-preserve=mode ../shared/data/bccd/{JPEGImages,coco,LICENSE,SOURCE.md} "$bundle/shared/data/bccd"
cp --no-preserve=mode ../shared/data/weights/{yolox_nano_coco.safetensors,LICENSE,SOURCE.md} "$bundle/shared/data/weights"
tar -C "$stage" --exclude=__pycache__ --exclude=golden/pth -czf "$out" gpu-bundle

megabytes=$(($(stat -c %s "$out") / 1000000))
echo "$out: $megabytes MB. Unpack it on the GPU machine, and run: python3 gpu-bundle/run.py"
if ((megabytes >= 45)); then
    echo "That is over the limit of 45 MB." >&2
    exit 1
fi
