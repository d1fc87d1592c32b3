"""How sparse an explanation is, and how faithful at a given sparsity."""

import copy

import torch
from torch import Tensor
from torch_geometric.explain import Explainer, Explanation
from torch_geometric.explain import fidelity as fidelity_of_masks
from torch_geometric.utils import scatter

import engage_ops
from engage_ops.graphs import top_share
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


def log_sparsity(trainer: Trainer) -> dict[str, float]:
    """For ``Trainer.fit(on_epoch=log_sparsity)``: adds SAM's sparsity to each entry of ``history``."""
    z, graph = trainer.node_embeddings(), trainer.graph
    ptr = None if graph.ptr is None else graph.ptr.to(z.device)
    return {"sparsity": sparsity(engage_ops.sam(z, trainer.settings.k, ptr=ptr), graph.batch.to(z.device))}


def at_sparsity(explanation: Explanation, sparsity: float) -> Explanation:
    """A copy with masks of 0 and 1, in which each graph keeps its top ``1 - sparsity`` of nodes and edges.

    PyG's ``Explanation.threshold`` keeps a number, not a share, and ignores the graphs of a batch.
    """
    if not 0 <= sparsity <= 1:
        raise ValueError(f"sparsity must be between 0 and 1, got {sparsity}")
    hard, batch = copy.copy(explanation), explanation.get("batch")
    if batch is None:
        batch = explanation.edge_index.new_zeros(explanation.num_nodes)
    if (node_mask := explanation.get("node_mask")) is not None:
        if len(node_mask) != len(batch):
            raise ValueError(
                f"node_mask must have a row for each of {len(batch)} nodes, got {len(node_mask)}"
            )
        hard.node_mask = _top_share(node_mask.reshape(len(batch), -1).sum(dim=1), batch, 1 - sparsity)[
            :, None
        ]
    if (edge_mask := explanation.get("edge_mask")) is not None:
        hard.edge_mask = _top_share(edge_mask, batch[explanation.edge_index[0]], 1 - sparsity)
    return hard


def fidelity(explainer: Explainer, explanation: Explanation, sparsity: float) -> tuple[float, float]:
    """Fidelity+ and Fidelity- when the explanation keeps ``1 - sparsity`` of each graph.

    They are the shares of predictions that change when the kept part is masked out (higher is better),
    and when only it remains (lower is better). For an encoder, explain a :class:`LinearProbe` on it.
    """
    return fidelity_of_masks(explainer, at_sparsity(explanation, sparsity))


def _top_share(values: Tensor, group: Tensor, share: float) -> Tensor:
    # Ties are broken by a fixed shuffle: the order of nodes often gives the answer away.
    order = torch.randperm(len(values), generator=torch.Generator().manual_seed(0)).to(values.device)
    return torch.zeros(len(values), device=values.device).index_copy_(
        0, order, top_share(values[order], group[order], share).float()
    )
