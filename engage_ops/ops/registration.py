"""Decorators that turn Python functions into operators of the ``engage`` namespace."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from engage_ops.ops.native import library

Function = TypeVar("Function", bound=Callable[..., Any])


def restore_out_of_memory(function: Callable[..., Any]) -> Callable[..., Any]:
    """The stable ABI drops an exception's type, and callers rely on this one to shrink their batch."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except RuntimeError as error:
            if str(error).startswith("out of memory"):
                raise torch.OutOfMemoryError(f"engage_ops ran {error}") from None
            raise

    return call


def public_op(schema: str, *tags: torch.Tag, differentiable: bool = False) -> Callable[[Function], Function]:
    """An op that autograd and compilers see through, down to the seed's draw and the kernel."""

    def register(function: Function) -> Function:
        library.define(function.__name__ + schema, tags=[torch.Tag.pt2_compliant_tag, *tags])
        kernel = restore_out_of_memory(function)
        library.impl(function.__name__, kernel, "CompositeImplicitAutograd")
        if differentiable:  # an autograd function must be applied before torch.func takes the call apart
            library.impl(function.__name__, kernel, "FuncTorchDynamicLayerFrontMode")
        return function

    return register


def python_kernel(schema: str) -> Callable[[Function], Function]:
    """A kernel that loops in Python. Compilers call it whole, so shapes stay dynamic."""

    def register(function: Function) -> Function:
        library.define(function.__name__ + schema, tags=[torch.Tag.pt2_compliant_tag])
        library.impl(function.__name__, torch.library.fallthrough_kernel, "Autograd")
        for device in ("CPU", "CUDA"):
            library.impl(function.__name__, function, device)
        return function

    return register


def fake(name: str) -> Callable[[Function], Function]:
    """The shapes and dtypes of a kernel's results, for tracing."""
    return torch.library.register_fake(f"engage::{name}", lib=library)
