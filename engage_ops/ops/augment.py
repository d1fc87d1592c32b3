"""The augmentation operators: seed, kernel, gradient and result shapes."""

from typing import Any

import torch
from torch import Generator, Tensor

from engage_ops.ops import native
from engage_ops.ops.derivatives import is_transformed, may_be_differentiated, quick_apply
from engage_ops.ops.registration import fake, public_op
from engage_ops.ops.seeds import seed_arguments, seed_or_draw

Pair = tuple[Tensor, Tensor]
Views = tuple[Tensor, Tensor, Tensor, Tensor, Tensor]
RANDOM = torch.Tag.nondeterministic_seeded
RNG = "Tensor? seed=None, Generator? generator=None"


class MaskedFeatures(torch.autograd.Function):
    """``first`` under the mask of view 1, and ``second`` under that of view 2.

    Masking is linear and its own adjoint, so every derivative is the same kernel again. It draws the
    masks anew from the seed. ``made`` holds the views if another kernel already made them.
    """

    generate_vmap_rule = True

    @staticmethod
    def forward(
        first: Tensor,
        second: Tensor,
        made: Pair | None,
        scores: Tensor,
        lambda_f: float,
        ptr: Tensor | None,
        seed: Tensor,
    ) -> Pair:
        other = None if second is first else second
        return made or native.kernels._guided_features.default(scores, first, other, lambda_f, ptr, seed)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Pair) -> None:
        scores, ctx.lambda_f, ptr, seed = inputs[3:]
        ctx.save_for_backward(scores, ptr, seed)
        ctx.save_for_forward(scores, ptr, seed)

    @staticmethod
    def jvp(ctx: Any, first: Tensor, second: Tensor, *_: Any) -> Pair:
        scores, ptr, seed = ctx.saved_tensors
        is_watched = may_be_differentiated(first) or may_be_differentiated(second)
        mask = _masked_features if is_watched else MaskedFeatures.forward
        return mask(first, second, None, scores, ctx.lambda_f, ptr, seed)

    @staticmethod
    def backward(ctx: Any, grad1: Tensor, grad2: Tensor) -> tuple[Tensor | None, ...]:
        return *MaskedFeatures.jvp(ctx, grad1, grad2), *[None] * 5


_masked_features = quick_apply(MaskedFeatures)


@public_op("(Tensor z, Tensor neighbors, *, Tensor? ptr=None) -> Tensor")
def sam_scores(z: Tensor, neighbors: Tensor, *, ptr: Tensor | None = None) -> Tensor:
    return native.kernels._sam_scores.default(z, neighbors, ptr)


@public_op(
    "(Tensor scores, Tensor edge_index, float lambda_e=0., *, Tensor? ptr=None, bool undirected=True,"
    f" {RNG}) -> (Tensor, Tensor)",
    RANDOM,
)
def guided_edge_mask(
    scores: Tensor,
    edge_index: Tensor,
    lambda_e: float = 0.0,
    *,
    ptr: Tensor | None = None,
    undirected: bool = True,
    seed: Tensor | None = None,
    generator: Generator | None = None,
) -> Pair:
    source = seed_arguments(seed, generator, scores)
    return native.kernels._guided_edge_mask.default(scores, edge_index, lambda_e, ptr, undirected, *source)


@public_op(
    f"(Tensor scores, SymInt num_features, float lambda_f=0., *, Tensor? ptr=None, {RNG})"
    " -> (Tensor, Tensor)",
    RANDOM,
)
def guided_feature_mask(
    scores: Tensor,
    num_features: int,
    lambda_f: float = 0.0,
    *,
    ptr: Tensor | None = None,
    seed: Tensor | None = None,
    generator: Generator | None = None,
) -> Pair:
    source = seed_arguments(seed, generator, scores)
    return native.kernels._guided_feature_mask.default(scores, num_features, lambda_f, ptr, *source)


@public_op(
    f"(Tensor scores, Tensor x, float lambda_f=0., *, Tensor? ptr=None, {RNG}) -> (Tensor, Tensor)",
    RANDOM,
    differentiable=True,
)
def guided_features(
    scores: Tensor,
    x: Tensor,
    lambda_f: float = 0.0,
    *,
    ptr: Tensor | None = None,
    seed: Tensor | None = None,
    generator: Generator | None = None,
) -> Pair:
    seed = seed_or_draw(seed, generator, scores.device)
    if may_be_differentiated(x):
        return _masked_features(x, x, None, scores.detach(), lambda_f, ptr, seed)
    return native.kernels._guided_features.default(scores, x, None, lambda_f, ptr, seed)


@public_op(
    "(Tensor z, Tensor neighbors, Tensor x, Tensor edge_index, float lambda_e=0., float lambda_f=0., *,"
    f" Tensor? ptr=None, bool per_graph=False, bool undirected=True, {RNG})"
    " -> (Tensor edge_mask1, Tensor edge_mask2, Tensor x1, Tensor x2, Tensor scores)",
    RANDOM,
    differentiable=True,
)
def guided_views(
    z: Tensor,
    neighbors: Tensor,
    x: Tensor,
    edge_index: Tensor,
    lambda_e: float = 0.0,
    lambda_f: float = 0.0,
    *,
    ptr: Tensor | None = None,
    per_graph: bool = False,
    undirected: bool = True,
    seed: Tensor | None = None,
    generator: Generator | None = None,
) -> Views:
    seed = seed_or_draw(seed, generator, z.device)
    mask1, mask2, x1, x2, scores = native.kernels._guided_views.default(
        z, neighbors, x, edge_index, lambda_e, lambda_f, ptr, per_graph, undirected, seed
    )
    if may_be_differentiated(x):
        made = None if is_transformed() else (x1, x2)  # each level of torch.func needs its own
        x1, x2 = _masked_features(x, x, made, scores, lambda_f, ptr if per_graph else None, seed)
    return mask1, mask2, x1, x2, scores


@public_op(
    "(Tensor edge_index, Tensor mask1, Tensor mask2) -> (Tensor, Tensor)", torch.Tag.dynamic_output_shape
)
def select_edges(edge_index: Tensor, mask1: Tensor, mask2: Tensor) -> Pair:
    return native.kernels._select_edges.default(edge_index, mask1, mask2)


def _empty_pair(like: Tensor, shape: tuple[int, ...], dtype: torch.dtype) -> Pair:
    return like.new_empty(shape, dtype=dtype), like.new_empty(shape, dtype=dtype)


@fake("_mean_pool")
def _(z: Tensor, ptr: Tensor) -> Tensor:
    return z.new_empty((ptr.size(0) - 1, z.size(1)), dtype=torch.float64)


@fake("_sam_scores")
def _(z: Tensor, *_: Any) -> Tensor:
    return z.new_empty(z.size(0), dtype=torch.float32)


@fake("_guided_edge_mask")
def _(scores: Tensor, edge_index: Tensor, *_: Any) -> Pair:
    return _empty_pair(scores, (edge_index.size(1),), torch.bool)


@fake("_guided_feature_mask")
def _(scores: Tensor, num_features: int, *_: Any) -> Pair:
    return _empty_pair(scores, (scores.size(0), num_features), torch.bool)


@fake("_guided_features")
def _(scores: Tensor, x: Tensor, *_: Any) -> Pair:
    return _empty_pair(x, x.shape, x.dtype)


@fake("_guided_views")
def _(z: Tensor, neighbors: Tensor, x: Tensor, edge_index: Tensor, *_: Any) -> Views:
    masks = _empty_pair(z, (edge_index.size(1),), torch.bool)
    return *masks, *_empty_pair(x, x.shape, x.dtype), z.new_empty(z.size(0), dtype=torch.float32)


@fake("_feature_draws")
def _(positions: Tensor, *_: Any) -> Tensor:
    return positions.new_empty(positions.shape, dtype=torch.bool)


@fake("_select_edges")
def _(edge_index: Tensor, *_: Any) -> Pair:
    kept = torch.library.get_ctx().new_dynamic_size
    return edge_index.new_empty((2, kept())), edge_index.new_empty((2, kept()))
