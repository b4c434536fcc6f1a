"""CUB's run-length encoder, compiled on demand. It gets flattened input and writes no padding."""

import ctypes
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from jax import Array

from benchmarks.contenders import Solution
from benchmarks.pytorch_peer import encodes, to_torch

_KEY_TYPES = {"u8": "uint8_t", "i32": "int32_t", "i64": "int64_t", "f32": "float"}


def find_nvcc() -> str | None:
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    return shutil.which("nvcc") or shutil.which("nvcc", path=f"{toolkit}/bin")


def build(nvcc: str, element: str, capability: tuple[int, int]) -> Callable[..., int]:
    source = Path(__file__).with_name("cub_encode.cu")
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/cub_encode_{element}.so"
        flags = ["-O3", "-shared", "-Xcompiler=-fPIC", "-arch=sm_{}{}".format(*capability)]
        command = [nvcc, *flags, f"-DKEY={_KEY_TYPES[element]}", str(source), "-o", library]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"nvcc failed: {done.stderr}")
        encode = ctypes.CDLL(library).encode
    encode.argtypes = [*[ctypes.c_void_p] * 6, ctypes.c_int]
    return encode


def solve(encode: Callable[..., int], x: Array) -> Solution:
    keys = to_torch(x).view(-1)
    values, counts = torch.empty_like(keys), torch.empty_like(keys, dtype=torch.int32)
    num_runs, workspace_bytes = counts.new_zeros(1), ctypes.c_size_t()

    def launch(workspace: int | None) -> None:
        pointers = [tensor.data_ptr() for tensor in (keys, values, counts, num_runs)]
        if status := encode(workspace, ctypes.addressof(workspace_bytes), *pointers, len(keys)):
            raise RuntimeError(f"CUB returned CUDA error {status}")

    launch(None)
    workspace = keys.new_empty(workspace_bytes.value, dtype=torch.uint8)
    return Solution(
        lambda: launch(workspace.data_ptr()),
        lambda _: encodes(keys, values[: int(num_runs)], counts[: int(num_runs)]),
    )
