"""Loads an exported .pth and .safetensors file in PyTorch, and prints each tensor's shape and the hash of its bytes."""

import hashlib
import json
import sys

import torch
from safetensors.torch import load_file  # type: ignore

pth, safetensors = sys.argv[1:]
states = [torch.load(pth, weights_only=True, mmap=mmap)["model"] for mmap in (False, True)] + [load_file(safetensors)]
print(
    json.dumps(
        [{k: {"shape": t.shape, "sha256": hashlib.sha256(t.numpy().tobytes()).hexdigest()} for k, t in s.items()} for s in states]
    )
)
