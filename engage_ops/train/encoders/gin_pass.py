"""All layers of a GIN as one autograd function.

BatchNorm's output is never stored, since the next aggregation and the readout apply its scale and shift. Each
ReLU is the end of a product, and its backward pass overwrites the gradient.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from engage_ops.ops.attention import refuse_second_derivative
from engage_ops.ops.batch_norm import Share, normalize, normalize_backward, relu_backward
from engage_ops.ops.dense import product

from ..data.graph import Edges, Graph
from .stack import Wanted

PARAMETERS_PER_LAYER = SAVED_PER_LAYER = 6


class Plan(NamedTuple):
    graph: Graph
    edges: Edges
    norms: list[Any]
    wanted: Wanted
    share: Share | None
    keeps: bool  # whether a backward pass may follow
    recompute: bool

    def summed(self, x: Tensor, affine: Tensor | None) -> Tensor:
        """The input of a layer's first product, with all views' rows in one matrix."""
        rows, features = self.edges.matrix.multiply(x, affine=affine), self.edges.features
        if features is not None:
            rows = torch.cat([rows, features.expand(len(rows), -1, -1)], dim=2)
        return rows.flatten(0, 1)

    def kept(self, layer: int, summed: Tensor, hidden: Tensor) -> list[Tensor | None]:
        """A step on all the data computes the cheaper of the two again. The first layer's input is narrow."""
        if self.recompute:
            return [None, None]
        if self.edges.matrix.window is not None:
            return [summed, hidden]
        return [None, hidden] if layer > 0 else [summed, None]


class GINPass(torch.autograd.Function):
    """Each layer has six parameters: the weight and bias of two linear maps, and of its BatchNorm."""

    @staticmethod
    def forward(ctx: Any, plan: Plan, x: Tensor, *parameters: Tensor) -> tuple[Tensor, ...]:
        keeps, pools = plan.keeps and any(ctx.needs_input_grad), plan.wanted == "graphs"
        saved: list[Tensor | None] = [x if plan.recompute else None]
        outputs, affine, shape = [], None, (*x.shape[:2], -1)
        ctx.plan, ctx.statistics, ctx.width = plan, [], x.size(2)
        for layer, norm in enumerate(plan.norms):
            weight1, bias1, weight2, bias2 = parameters[layer * PARAMETERS_PER_LAYER :][:4]
            summed = plan.summed(x, affine)
            hidden = product(summed, weight1.T, bias1, relu=True)
            if keeps:
                saved += [weight1, bias1, weight2, *plan.kept(layer, summed, hidden)]
            del summed, x
            x = product(hidden, weight2.T, bias2, relu=True).view(shape)
            del hidden
            statistics, means = normalize(x, plan.graph.offsets, norm, plan.share, pools)
            affine = statistics.affine
            if keeps:
                saved.append(x)
                ctx.statistics.append(statistics)
            if means is not None:
                outputs.append(means)
            elif plan.wanted == "layers" or norm is plan.norms[-1]:
                outputs.append(statistics.apply(x))
        ctx.save_for_backward(*saved)
        return (torch.cat(outputs, dim=2),) if pools else tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_derivative("GIN")
        plan, saved = ctx.plan, list(ctx.saved_tensors)
        ctx.maybe_clear_saved_tensors()  # so that each layer is freed once it is done
        ptr, pools, given = plan.graph.offsets, plan.wanted == "graphs", list(grads)
        if pools:
            given = list(
                (grads[0] / plan.graph.divisors).split([norm.num_features for norm in plan.norms], dim=2)
            )
        transposed, upstream = plan.edges.matrix.T, None
        results: list[Tensor] = []
        for layer in reversed(range(len(plan.norms))):
            weight1, bias1, weight2, summed, hidden, out = saved[-SAVED_PER_LAYER:]
            del saved[-SAVED_PER_LAYER:]
            source = saved[-1], ctx.statistics[layer - 1].affine if layer else None
            own, shape = given.pop() if given else None, out.shape
            if own is not None and not pools:
                upstream = (
                    own.clone(memory_format=torch.contiguous_format)
                    if upstream is None
                    else upstream.add_(own)
                )
            grad, of_bias2, *of_norm = normalize_backward(
                out, ptr, ctx.statistics[layer], plan.share, upstream, own if pools else None
            )
            del out, upstream
            if hidden is None:
                summed = plan.summed(*source) if summed is None else summed
                hidden = product(summed, weight1.T, bias1, relu=True)
            grad = grad.flatten(0, 1)
            of_weight2, grad = product(grad.T, hidden), product(grad, weight2)
            of_bias1 = relu_backward(hidden.view(shape), ptr, grad.view(shape))
            del hidden
            of_weight1 = product(grad.T, plan.summed(*source) if summed is None else summed)
            results = [of_weight1, of_bias1, of_weight2, of_bias2, *of_norm, *results]
            width, upstream = plan.norms[layer - 1].num_features if layer else ctx.width, None
            if layer or ctx.needs_input_grad[1]:
                grad = product(grad, weight1[:, :width])
                upstream = transposed.multiply(grad.view(*shape[:2], width))
            del grad, summed, source
        return None, upstream, *results
