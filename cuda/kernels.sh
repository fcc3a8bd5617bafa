#!/bin/bash
# Usage: kernels.sh NVCC OUT
# Compiles the kernels to a fatbin. The same nvcc always gives the same bytes. A spill is an error.
set -euo pipefail
nvcc=$(realpath "$1")
out=$(realpath -m "$2")
cd "$(dirname "$0")/internal/kernels"

targets=(-gencode "arch=compute_90,code=compute_90")
for arch in 70 75 80 90; do
    targets+=(-gencode "arch=compute_$arch,code=sm_$arch")
done
"$nvcc" -std=c++17 -O3 -fatbin "${targets[@]}" --threads 0 -Wno-deprecated-gpu-targets -Werror all-warnings \
    -Xptxas --warn-on-spills,--warn-on-local-memory-usage,--warning-as-error -Xfatbin -compress-all -o "$out" module.cu
