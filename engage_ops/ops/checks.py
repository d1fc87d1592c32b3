"""Checks for the ops that begin in Python, worded and raised like those of csrc/ops/checks.h."""

import torch
from torch import Tensor

FLOATS = (torch.float32, torch.float16, torch.bfloat16, torch.float64)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def check_embeddings(name: str, z: Tensor) -> None:
    if z.dim() != 2:
        raise RuntimeError(f"{name} must have shape [rows, width], got {list(z.shape)}")
    if z.dtype not in FLOATS:
        got = dtype_name(z.dtype)
        raise RuntimeError(f"{name} must have dtype float32, float16, bfloat16 or float64, got {got}")


def check_beside(name: str, tensor: Tensor, other_name: str, other: Tensor) -> None:
    if tensor.device != other.device:
        raise RuntimeError(
            f"{name} must be on the device of {other_name}, {other.device}, got {tensor.device}"
        )


def check_neighbor_count(k: int) -> None:
    if k < 0:
        raise RuntimeError(f"k must not be negative, got {k}")


def at_least_float32(*tensors: Tensor) -> torch.dtype:
    return torch.float64 if torch.float64 in [tensor.dtype for tensor in tensors] else torch.float32
