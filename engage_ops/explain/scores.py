"""Any explanation as scores that can guide views."""

import torch
from torch import Tensor
from torch_geometric.explain import Explanation
from torch_geometric.utils import scatter

import engage_ops


def node_scores(explanation: Explanation) -> Tensor:
    """float32 ``[N]`` in [0, 1], from any explainer's masks.

    A node's importance is the size of its mask, summed over features. Without a mask for each node,
    it is the mean size of its edges' masks. Signs are dropped: evidence against is important too.
    """
    return engage_ops.rescale(node_importance(explanation))


def node_importance(explanation: Explanation) -> Tensor:
    node_mask, edge_mask = explanation.get("node_mask"), explanation.get("edge_mask")
    nodes = explanation.num_nodes if "x" in explanation or node_mask is None else len(node_mask)
    if node_mask is not None and len(node_mask) == nodes:
        return node_mask.abs().reshape(nodes, -1).sum(dim=1)
    if edge_mask is None or explanation.get("edge_index") is None:
        raise ValueError(
            "the explanation needs a node_mask with a row per node, or an edge_mask and edge_index"
        )
    sizes = torch.cat([edge_mask, edge_mask]).abs().float()
    return scatter(sizes, explanation.edge_index.flatten(), dim_size=nodes, reduce="mean")
