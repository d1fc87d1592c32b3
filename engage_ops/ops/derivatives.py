"""Autograd functions that also work under ``torch.func``."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

is_transformed = torch._C._are_functorch_transforms_active


def has_tangent(tensor: Tensor) -> bool:
    return forward_ad.unpack_dual(tensor).tangent is not None


def may_be_differentiated(tensor: Tensor) -> bool:
    """In reverse or forward mode. Under ``torch.func``, an outer transform does not show on the tensor."""
    return (tensor.requires_grad and torch.is_grad_enabled()) or is_transformed() or has_tangent(tensor)


def quick_apply(function: Any) -> Callable[..., Any]:
    """``function.apply``, which inspects a signature at each call if there is a ``setup_context``.

    That takes longer than a small kernel, and only ``torch.func`` needs it.
    """

    def forward(ctx: Any, *inputs: Any) -> Any:
        outputs = function.forward(*inputs)
        function.setup_context(ctx, inputs, outputs)
        return outputs

    methods = {"forward": forward, "backward": function.backward, "jvp": function.jvp}
    plain: Any = type(
        function.__name__,
        (torch.autograd.Function,),
        {name: staticmethod(method) for name, method in methods.items()},
    )
    return lambda *inputs: (function if is_transformed() else plain).apply(*inputs)
