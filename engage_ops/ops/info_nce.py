"""The NT-Xent loss in linear memory. csrc/core/info_nce_pairs.h has the formulas.

Only the sum over negatives is quadratic. The gradient's quadratic part is made together with the loss,
and the backward pass is one kernel that finishes it.
"""

import math
from typing import Any, NoReturn

import torch
from torch import Tensor

from engage_ops.ops import loss_tiles, native
from engage_ops.ops.checks import at_least_float32, check_beside, check_embeddings
from engage_ops.ops.derivatives import has_tangent, is_transformed, quick_apply
from engage_ops.ops.loss_layout import CENTRE, PER_POINT, Layout, State
from engage_ops.ops.registration import fake, public_op, python_kernel
from engage_ops.ops.tiling import round_up


@python_kernel(
    "(Tensor z1, Tensor z2, float temperature, Tensor? learned, bool other_only, SymInt? anchors,"
    " bool with_gradient) -> (Tensor, Tensor, Tensor, Tensor, Tensor)"
)
def _info_nce(
    z1: Tensor,
    z2: Tensor,
    temperature: float,
    learned: Tensor | None,
    other_only: bool,
    anchors: int | None,
    with_gradient: bool,
) -> State:
    layout = Layout.of(z1, other_only, anchors, with_gradient)
    if not layout.is_fused:
        return loss_tiles.loss_and_state(layout, z1, z2, temperature, learned)
    from engage_ops.ops.fused import blocks, loss

    with blocks.launching, torch.cuda.device_of(z1):
        return loss.loss_and_state(layout, z1, z2, temperature, learned)


@fake("_info_nce")
def _(
    z1: Tensor, z2: Tensor, temperature: float, learned: Tensor | None, *options: Any
) -> tuple[Tensor, ...]:
    layout, width = Layout.of(z1, *options), z1.size(1)
    padded = 2 * layout.half
    shapes = (
        (),
        (padded, round_up(width, 8)),
        (PER_POINT, padded),
        (CENTRE + width,),
        (padded, layout.sum_width),
    )
    return tuple(z1.new_empty(shape, dtype=at_least_float32(z1)) for shape in shapes)


@fake("_info_nce_gradient")
def _(unit: Tensor, per_point: Tensor, summary: Tensor, *others: Any) -> tuple[Tensor, ...]:
    *_, pairs, _, stored, with_temperature = others
    first = unit.new_empty((pairs, summary.size(0) - CENTRE), dtype=stored)
    return first, torch.empty_like(first), unit.new_empty(int(with_temperature))


def _refuse(ctx: Any, *_: Any) -> NoReturn:
    raise NotImplementedError(
        "info_nce has a first derivative in reverse mode only. engage_ops.reference.info_nce has all "
        "derivatives, in quadratic memory."
    )


class Gradient(torch.autograd.Function):
    """Stands between the gradient and the inputs, so that a second derivative raises and is not 0."""

    generate_vmap_rule = True
    backward = jvp = staticmethod(_refuse)

    @staticmethod
    def forward(*arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
        return native.kernels._info_nce_gradient.default(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass


class InfoNCE(torch.autograd.Function):
    generate_vmap_rule = True
    jvp = staticmethod(_refuse)

    @staticmethod
    def forward(*arguments: Any) -> State:
        return torch.ops.engage._info_nce.default(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: State) -> None:
        z1, _, _, learned, _, anchors, _ = inputs
        ctx.options = z1.size(0), z1.size(0) if anchors is None else anchors, z1.dtype, learned is not None
        ctx.mark_non_differentiable(*output[1:4])  # the sums stay tied to the inputs, for Gradient
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*output[1:])

    @staticmethod
    def backward(ctx: Any, upstream: Tensor | None, *_: Any) -> tuple[Tensor | None, ...]:
        if upstream is None:
            return (None,) * 7
        is_watched = torch.is_grad_enabled() or is_transformed() or has_tangent(upstream)
        finish = Gradient.apply if is_watched else Gradient.forward
        first, second, of_temperature = finish(*ctx.saved_tensors, upstream, *ctx.options)
        return first, second, None, of_temperature.view(()) if ctx.options[-1] else None, None, None, None


_differentiable_loss = quick_apply(InfoNCE)


def _loss(
    z1: Tensor, z2: Tensor, temperature: float, learned: Tensor | None, negatives: str, anchors: int | None
) -> Tensor:
    check_embeddings("z1", z1)
    check_embeddings("z2", z2)
    if z2.shape != z1.shape:
        raise RuntimeError(f"z2 must have the shape of z1, {list(z1.shape)}, got {list(z2.shape)}")
    check_beside("z2", z2, "z1", z1)
    if not 1e-6 <= temperature < math.inf:
        raise RuntimeError(f"temperature must be positive (at least 1e-6) and finite, got {temperature}")
    if negatives not in ("both", "other"):
        raise RuntimeError(f"negatives must be 'both' or 'other', got {negatives!r}")
    if z1.dtype != z2.dtype or (z1.element_size() == 2 and not Layout.of(z1, False, None, False).is_fused):
        dtype = at_least_float32(z1, z2)
        z1, z2 = z1.to(dtype), z2.to(dtype)
    wanted = z1.requires_grad or z2.requires_grad or (learned is not None and learned.requires_grad)
    with_gradient = (wanted and torch.is_grad_enabled()) or is_transformed()
    return _differentiable_loss(z1, z2, temperature, learned, negatives == "other", anchors, with_gradient)[0]


@public_op(
    '(Tensor z1, Tensor z2, float temperature=0.5, *, str negatives="both") -> Tensor', differentiable=True
)
def info_nce(z1: Tensor, z2: Tensor, temperature: float = 0.5, *, negatives: str = "both") -> Tensor:
    return _loss(z1, z2, temperature, None, negatives, None)


@public_op("(Tensor z1, Tensor z2, Tensor temperature, str negatives) -> Tensor", differentiable=True)
def _info_nce_learned(z1: Tensor, z2: Tensor, temperature: Tensor, negatives: str) -> Tensor:
    if temperature.numel() != 1:
        raise RuntimeError(f"temperature must have one element, got {list(temperature.shape)}")
    if temperature.is_complex():
        raise RuntimeError(f"temperature must be real, got {temperature.dtype}")
    learned = temperature if temperature.dim() == 0 else temperature.view(())
    return _loss(
        z1, z2, 1.0, learned if learned.device == z1.device else learned.to(z1.device), negatives, None
    )


@public_op(
    "(Tensor z1, Tensor z2, SymInt anchors, float temperature, str negatives) -> Tensor", differentiable=True
)
def _info_nce_share(z1: Tensor, z2: Tensor, anchors: int, temperature: float, negatives: str) -> Tensor:
    """What the first ``anchors`` pairs add to the loss, at the cost of their rows of the matrix alone."""
    if not 0 <= anchors <= z1.size(0):
        raise RuntimeError(f"anchors must lie between 0 and the number of pairs, {z1.size(0)}, got {anchors}")
    return _loss(z1, z2, temperature, None, negatives, anchors)
