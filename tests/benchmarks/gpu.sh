#!/usr/bin/env bash
# The GPU tests and benchmark, for a machine that has torch, numba and numba-cuda but no network.
#
#   tests/benchmarks/gpu.sh pack DATA [PYTHON_VERSION]   with a network: fills gpu-kit/
#   tests/benchmarks/gpu.sh run [OPTION...]              on the GPU machine, with gpu-kit/ copied
set -euo pipefail
cd "$(dirname "$0")/../.."
python=${PYTHON:-python3}
kit=$PWD/gpu-kit
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

pack() {
    local data=$1 target=(--only-binary=:all: --python-version "${2:-3.12}")
    for platform in manylinux2010 manylinux2014 manylinux_2_28; do
        target+=(--platform "${platform}_x86_64")
    done
    rm -rf "$kit"
    mkdir -p "$kit"/{data/benchmarks,cuda/nvvm/lib64}
    cp -r "$data/tools" "$kit/data"
    cp -r "$data"/benchmarks/{alignments,reference} "$kit/data/benchmarks"
    "$python" -m pip download -q "${target[@]}" -d "$kit/wheels" dendropy platformdirs psutil pydantic typer
    "$python" -m pip download -q "${target[@]}" -d "$kit/wheels" --no-deps biopython 'setuptools>=77'
    # Numba's compiler, in the version that torch 2.11 goes with, less a program that it never runs.
    "$python" -m pip install -q "${target[@]}" --target "$scratch" 'nvidia-nvvm==13.0.*'
    cp "$scratch"/nvidia/cu13/lib/libnvvm.so.4 "$kit/cuda/nvvm/lib64"
    cp -r "$scratch"/nvidia/cu13/nvvm/libdevice "$kit/cuda/nvvm"
    gzip "$kit/cuda/nvvm/lib64/libnvvm.so.4"
}

run() {
    cp -r "$kit/cuda" "$scratch"
    gunzip "$scratch/cuda/nvvm/lib64/libnvvm.so.4.gz"
    "$python" -m pip install -q --no-index --no-deps --find-links "$kit/wheels" \
        --target "$scratch/site" "$kit"/wheels/*.whl .
    export CUDA_HOME=$scratch/cuda PATH=$scratch/site/bin:$PATH
    # The checkout comes first, so that the command finds the kernels that were compiled from it.
    export PYTHONPATH=$PWD:$scratch/site${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1
    export OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 OMP_NUM_THREADS=1
    "$python" -m tests.benchmarks.gpu "$kit/data" "$@"
}

case ${1:-} in
    pack | run) "$@" ;;
    *) sed -n '2,5s/^# \?//p' "$0" >&2 && exit 2 ;;
esac
