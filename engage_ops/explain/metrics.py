"""How sparse an explanation is, and how faithful at a given sparsity."""

import copy
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch_geometric.explain import Explainer, Explanation
from torch_geometric.explain.config import ModelMode, ModelTaskLevel
from torch_geometric.utils import scatter

import engage_ops
from engage_ops.explain.algorithm import chosen_items
from engage_ops.explain.models import evaluating, scaled
from engage_ops.explain.reach import reach
from engage_ops.graphs import top_share

if TYPE_CHECKING:
    from engage_ops.train import Trainer


def sparsity(scores: Tensor, batch: Tensor | None = None) -> float:
    """The paper's sparsity: the share of a graph's nodes that do not score above the mean of all nodes.

    With ``batch``, the graph of each node, it is averaged over the graphs.
    """
    scores = scores.flatten().double()
    unimportant = (scores <= scores.mean()).double()
    if batch is None:
        return unimportant.mean().item()
    return scatter(unimportant, batch, reduce="mean")[batch.bincount() > 0].mean().item()


def log_sparsity(trainer: "Trainer") -> dict[str, float]:
    """For ``Trainer.fit(on_epoch=log_sparsity)``: adds SAM's sparsity to each entry of ``history``."""
    z, graph = trainer.node_embeddings(), trainer.graph
    ptr = None if graph.ptr is None else graph.ptr.to(z.device)
    return {"sparsity": sparsity(engage_ops.sam(z, trainer.settings.k, ptr=ptr), graph.batch.to(z.device))}


def at_sparsity(explanation: Explanation, sparsity: float) -> Explanation:
    """A copy with masks of 0 and 1, in which each graph keeps its top ``1 - sparsity`` of nodes and edges.

    If the explanation has a ``reach``, the share is of that. If it has a ``ranking``, that breaks ties.
    PyG's ``Explanation.threshold`` keeps a number, not a share, and ignores the graphs of a batch.
    """
    if not 0 <= sparsity <= 1:
        raise ValueError(f"sparsity must be between 0 and 1, got {sparsity}")
    hard, batch = copy.copy(explanation), explanation.get("batch")
    if batch is None:
        batch = explanation.edge_index.new_zeros(explanation.num_nodes)
    near = explanation.get("reach", torch.ones_like(batch, dtype=torch.bool))
    ranking = explanation.get("ranking", torch.zeros_like(batch))
    if (node_mask := explanation.get("node_mask")) is not None:
        if len(node_mask) != len(batch):
            raise ValueError(
                f"node_mask must have a row for each of {len(batch)} nodes, got {len(node_mask)}"
            )
        values = node_mask.reshape(len(batch), -1).sum(dim=1)
        hard.node_mask = _top_share(values, ranking, batch, near, 1 - sparsity)[:, None]
    if (edge_mask := explanation.get("edge_mask")) is not None:
        ends = explanation.edge_index
        hard.edge_mask = _top_share(
            edge_mask, ranking[ends].amin(dim=0), batch[ends[0]], near[ends].all(dim=0), 1 - sparsity
        )
    return hard


def fidelity(explainer: Explainer, explanation: Explanation, sparsity: float) -> tuple[float, float]:
    """Fidelity+ and Fidelity- when the explanation keeps ``1 - sparsity`` of each graph or node's reach.

    They are the shares of predictions that change when the kept part is masked out (higher is better),
    and when only it remains (lower is better); for regression, the mean change of the absolute error.
    For an encoder, explain a :class:`LinearProbe` on it.
    """
    x, edge_index, index = explanation.x, explanation.edge_index, explanation.get("index")
    kwargs = {name: explanation.get(name) for name in explanation._model_args}
    config, soft = explainer.model_config, copy.copy(explanation)
    if index is not None and config.task_level == ModelTaskLevel.node and "reach" not in soft:
        soft.reach = reach(explainer.model, chosen_items(index, len(x), x.device), x, edge_index, kwargs)
    hard = at_sparsity(soft, sparsity)

    # PyG's own function would turn integer features into floats.
    def errors(nodes: Tensor | None, edges: Tensor | None) -> Tensor:
        masked = x if nodes is None else scaled(x, nodes)
        with evaluating(explainer.model):
            output = explainer.get_masked_prediction(masked, edge_index, None, edges, **kwargs)
        predicted = explainer.get_target(output)
        gaps = (predicted - explanation.target.reshape(predicted.shape).float()).abs()
        if config.mode != ModelMode.regression:
            gaps = (gaps > 0).float()
        if output.dim() > 1:
            gaps = gaps.view(len(output), -1)
        return gaps if index is None else gaps.view(-1, *gaps.shape[1:])[index]

    kept = [hard.get("node_mask"), hard.get("edge_mask")]
    rest = [None if mask is None else 1 - mask for mask in kept]
    whole = errors(None, None)
    return (errors(*rest) - whole).abs().mean().item(), (errors(*kept) - whole).abs().mean().item()


def _top_share(values: Tensor, ranking: Tensor, group: Tensor, among: Tensor, share: float) -> Tensor:
    if values.isnan().any():
        raise ValueError("the explanation's mask holds NaN")
    # The last ties are broken by a fixed shuffle: the order of nodes often gives the answer away.
    order = torch.randperm(len(values), generator=torch.Generator().manual_seed(0)).to(values.device)
    order = order[among[order]]
    order = order[ranking[order].argsort(descending=True, stable=True)]
    return torch.zeros(len(values), device=values.device).index_fill_(
        0, order[top_share(values[order], group[order], share)], 1
    )
