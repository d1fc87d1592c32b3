"""The smoothed activation map as a PyG explainer."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data, Dataset
from torch_geometric.explain import Explanation
from torch_geometric.explain.config import ExplanationType
from torch_geometric.loader import DataLoader
from torch_geometric.nn import global_mean_pool
from torch_geometric.utils import cumsum

import engage_ops
from engage_ops.explain.algorithm import NodeAndEdgeAlgorithm, chosen_items
from engage_ops.explain.models import device_of, features, layer_output
from engage_ops.explain.reach import reach
from engage_ops.model_arguments import accepted


class SAMExplainer(NodeAndEdgeAlgorithm):
    """Explains an encoder without labels, for the cost of a forward pass.

    A node's mask is its SAM score, and an edge's the mean of its ends'. With ``index``, what lies
    outside those graphs, or cannot reach those nodes, gets 0.

    Args:
        k: How many neighbours in embedding space smooth the map; 0 gives the plain heat map.
        layer: For a model that does not return node embeddings, the name of the submodule that does.
        dataset_embeddings: From :func:`graph_embeddings`. At graph level, each graph is then smoothed
            against this data set instead of the other graphs of its batch.
    """

    def __init__(
        self, k: int = 4, layer: str | None = None, dataset_embeddings: Tensor | None = None
    ) -> None:
        super().__init__()
        self.k, self.layer, self.dataset_embeddings = k, layer, dataset_embeddings

    def supports(self) -> bool:
        if self.explainer_config.explanation_type == ExplanationType.phenomenon:
            raise ValueError(
                "SAM never sees a target, so it cannot explain a 'phenomenon': "
                "use explanation_type='model', or ClassActivation"
            )
        if self.dataset_embeddings is not None and not self.graph_level:
            raise ValueError("dataset_embeddings smooth whole graphs: use task_level='graph'")
        return super().supports()

    def forward(
        self,
        model: nn.Module,
        x: Tensor,
        edge_index: Tensor,
        *,
        target: Tensor,
        index: Tensor | None = None,
        **kwargs: Any,
    ) -> Explanation:
        batch = self.graph_of_nodes(x, edge_index, kwargs.get("batch"))
        # For regression, Explainer has just run the model, and passes its output as the target.
        is_output = self.regression and self.layer is None
        output = target if is_output else layer_output(model, self.layer or "", x, edge_index, kwargs)
        z = _node_embeddings(output, len(x), self.layer)

        if not self.graph_level:
            scores = engage_ops.sam(z, self.k)
        elif (batch.diff() < 0).any():
            raise ValueError("batch must be sorted, as PyG's Batch makes it")
        elif self.dataset_embeddings is None:
            scores = engage_ops.sam(z, self.k, ptr=cumsum(batch.bincount()))
        else:
            scores = _sam_against(z, batch, self.dataset_embeddings.to(z.device), self.k)

        edge_scores = scores[edge_index].mean(dim=0)
        if index is None:
            return self.explanation(scores, edge_scores)
        items = chosen_items(index, self.count_items(batch), x.device)
        near = torch.isin(batch, items) if self.graph_level else reach(model, items, x, edge_index, kwargs)
        return self.explanation(scores * near, edge_scores * near[edge_index].all(dim=0), reach=near)


def graph_embeddings(
    model: nn.Module, dataset: Dataset | Sequence[Data], layer: str | None = None, batch_size: int = 512
) -> Tensor:
    """The mean node embedding of each graph, ``[G, K]``, for :class:`SAMExplainer`."""
    means = []
    for graphs in DataLoader(dataset, batch_size):
        graphs = graphs.to(device_of(model))
        x, extras = features(model, graphs), accepted(model, graphs.to_dict())
        output = layer_output(model, layer or "", x, graphs.edge_index, extras)
        z = _node_embeddings(output, graphs.num_nodes, layer)
        z = z.to(torch.promote_types(z.dtype, torch.float32))
        means.append(global_mean_pool(z, graphs.batch, graphs.num_graphs))
    return torch.cat(means)


def _node_embeddings(output: Any, nodes: int, layer: str | None) -> Tensor:
    z = output[-1] if isinstance(output, list) and output else output  # as the trainer reads a list of layers
    if isinstance(z, Tensor) and z.dim() == 2 and len(z) == nodes:
        return z
    source = "the model" if layer is None else f"layer '{layer}'"
    got = list(z.shape) if isinstance(z, Tensor) else type(z).__name__
    raise ValueError(
        f"{source} must return node embeddings of shape [{nodes}, width], got {got}; "
        "name a submodule that does with SAMExplainer(layer=...)"
    )


def _sam_against(z: Tensor, batch: Tensor, dataset: Tensor, k: int) -> Tensor:
    if dataset.dim() != 2 or dataset.size(1) != z.size(1) or not len(dataset):
        raise ValueError(
            f"dataset_embeddings must have shape [graphs, {z.size(1)}], got {list(dataset.shape)}"
        )
    means, dataset = global_mean_pool(z.detach().double(), batch), dataset.double()
    k = min(k, len(dataset) - 1)
    nearest = engage_ops.knn(means, k + 1, base=dataset)
    # A graph that is in the data set finds itself first, and Algorithm 1 counts it once.
    is_itself = ((means - dataset[nearest[:, 0]]).norm(dim=1) <= 1e-5 * means.norm(dim=1))[:, None]
    nearest = torch.where(is_itself, nearest[:, 1:], nearest[:, :k])

    # The chosen embeddings join the batch as graphs of one node. Rescaling again undoes their effect
    # on the range.
    graphs, extras = len(means), nearest.numel()
    joined = torch.cat([z.double(), dataset[nearest.flatten()]])
    ptr = cumsum(torch.cat([batch.bincount(), batch.new_ones(extras)]))
    positions = torch.arange(graphs, graphs + extras, device=z.device)
    neighbors = torch.cat([positions.view(graphs, k), positions[:, None].expand(-1, k)])
    return engage_ops.rescale(engage_ops.sam_scores(joined, neighbors, ptr=ptr)[: len(z)])
