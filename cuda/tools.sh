#!/bin/bash
# Usage: tools.sh include | nvcc | cudnn | cudnn-v100
# Prints where a part of NVIDIA's tools is, after installing it from conda-forge into .tools/ if need be.
#   include     the folder of cuda.h, from CUDA_HOME if that has it; prints nothing if there is no way to get it
#   nvcc        a prefix with the compiler that made the committed fatbin
#   cudnn       a prefix with cuDNN, NCCL and the headers of CUDA 13
#   cudnn-v100  a prefix with the last cuDNN for Volta
set -euo pipefail
tools=$(cd "$(dirname "$0")/.." && pwd)/.tools

case $(uname -m) in
aarch64) platform=linux-aarch64 ;;
*) platform=linux-64 ;;
esac
headers=("cuda-cudart-dev_$platform" "cuda-crt-dev_$platform" "cuda-driver-dev_$platform")

# install NAME PACKAGE... prints the prefix. A file in it records the packages, once they are all there.
install() {
    local prefix=$tools/$1 conda
    shift
    if [[ $(cat "$prefix/installed" 2>/dev/null) != "$*" ]]; then
        conda=$(type -P micromamba || type -P mamba || type -P conda) || return 1
        echo "Installing $* into $prefix" >&2
        rm -rf "$prefix"
        "$conda" create -q -y -p "$prefix" --override-channels -c conda-forge "$@" >&2 || return 1
        echo "$*" >"$prefix/installed"
    fi
    echo "$prefix"
}

# include_in PREFIX prints the folder of its cuda.h, if that is of CUDA 12 or 13.
include_in() {
    local header
    for header in "$1/include/cuda.h" "$1"/targets/*/include/cuda.h; do
        if grep -qsE '^#define CUDA_VERSION 1[23][0-9]{3}' "$header"; then
            dirname "$header"
            return
        fi
    done
    return 1
}

find_include() {
    local prefix
    if [[ -n ${CUDA_HOME:-} ]]; then
        include_in "$CUDA_HOME" && return
        echo "CUDA_HOME=$CUDA_HOME has no cuda.h of CUDA 12 or 13." >&2
    fi
    include_in /usr/local/cuda && return
    prefix=$(install cuda-headers cuda-version=12.9 "${headers[@]}") && include_in "$prefix" && return
    echo "Building for the CPU only. For GPUs, set CUDA_HOME to a CUDA 12 or 13 toolkit," \
        "or put micromamba, mamba or conda on PATH, and run make again." >&2
}

case ${1:-} in
include) find_include ;;
nvcc) install nvcc cuda-version=12.9 cuda-nvcc-impl=12.9.86 "${headers[@]}" ;;
cudnn) install cudnn cuda-version=13.0 libcudnn-dev=9.20 nccl "${headers[@]}" ;;
cudnn-v100) install cudnn-v100 cuda-version=12.9 libcudnn=9.10 ;;
*) sed -n '2,7s/^# //p' "$0" >&2 && exit 2 ;;
esac || {
    echo "Could not install $1, which takes micromamba, mamba or conda." >&2
    exit 1
}
