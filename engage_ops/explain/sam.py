"""The smoothed activation map as a PyG explainer."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data, Dataset
from torch_geometric.explain import Explanation
from torch_geometric.explain.config import ExplanationType, ModelMode
from torch_geometric.loader import DataLoader
from torch_geometric.nn import global_mean_pool
from torch_geometric.utils import cumsum

import engage_ops
from engage_ops.explain.models import NodeAndEdgeAlgorithm, accepted, evaluating, reach, within_hops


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
        batch = self.graph_of_nodes(x, kwargs.get("batch"))
        # In this setting Explainer has just run the model, and passes its output as the target.
        is_output = (self.explainer_config.explanation_type, self.model_config.mode) == (
            ExplanationType.model,
            ModelMode.regression,
        )
        if is_output and self.layer is None:
            z = _checked(target, x, None)
        else:
            z = _node_embeddings(model, self.layer, x, edge_index, kwargs)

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
        index = index.to(x.device).flatten()
        near = (
            torch.isin(batch, index)
            if self.graph_level
            else within_hops(index, reach(model), edge_index, len(x))
        )
        return self.explanation(scores * near, edge_scores * near[edge_index].all(dim=0))


def graph_embeddings(
    model: nn.Module, dataset: Dataset | Sequence[Data], layer: str | None = None, batch_size: int = 512
) -> Tensor:
    """The mean node embedding of each graph, ``[G, K]``, for :class:`SAMExplainer`."""
    device = next((parameter.device for parameter in model.parameters()), torch.device("cpu"))
    means = []
    for graphs in DataLoader(dataset, batch_size):
        graphs = graphs.to(device)
        z = _node_embeddings(model, layer, graphs.x, graphs.edge_index, accepted(model, graphs.to_dict()))
        means.append(global_mean_pool(z.float(), graphs.batch, graphs.num_graphs))
    return torch.cat(means)


def _node_embeddings(
    model: nn.Module, layer: str | None, x: Tensor, edge_index: Tensor, kwargs: dict[str, Any]
) -> Tensor:
    modules = dict(model.named_modules())
    if (layer or "") not in modules:
        raise ValueError(f"the model has no layer '{layer}'; it has {', '.join(filter(None, modules))}")
    outputs: list[Any] = [None]

    def keep(module: nn.Module, inputs: Any, output: Any) -> None:
        # A copy, since an activation that follows may work in place.
        outputs.append(output.clone() if isinstance(output, Tensor) else output)

    with modules[layer or ""].register_forward_hook(keep), evaluating(model):
        model(x, edge_index, **kwargs)
    return _checked(outputs[-1], x, layer)


def _checked(z: Any, x: Tensor, layer: str | None) -> Tensor:
    if isinstance(z, Tensor) and z.dim() == 2 and len(z) == len(x):
        return z
    source = "the model" if layer is None else f"layer '{layer}'"
    got = list(z.shape) if isinstance(z, Tensor) else type(z).__name__
    raise ValueError(
        f"{source} must return node embeddings of shape [{len(x)}, width], got {got}; "
        "name a submodule that does with SAMExplainer(layer=...)"
    )


def _sam_against(z: Tensor, batch: Tensor, dataset: Tensor, k: int) -> Tensor:
    if dataset.dim() != 2 or dataset.size(1) != z.size(1):
        raise ValueError(
            f"dataset_embeddings must have shape [graphs, {z.size(1)}], got {list(dataset.shape)}"
        )
    means, dataset = global_mean_pool(z.double(), batch), dataset.double()
    k = min(k, len(dataset) - 1)
    distances, nearest = torch.cdist(means, dataset).topk(k + 1, largest=False)
    # A graph that is in the data set finds itself first, and Algorithm 1 counts it once.
    is_itself = distances[:, :1] <= 1e-5 * means.norm(dim=1, keepdim=True)
    nearest = torch.where(is_itself, nearest[:, 1:], nearest[:, :k])

    # The chosen embeddings join the batch as graphs of one node. Rescaling again undoes their effect
    # on the range.
    graphs, extras = len(means), nearest.numel()
    joined = torch.cat([z.double(), dataset[nearest.flatten()]])
    ptr = cumsum(torch.cat([batch.bincount(), batch.new_ones(extras)]))
    positions = torch.arange(graphs, graphs + extras, device=z.device)
    neighbors = torch.cat([positions.view(graphs, k), positions[:, None].expand(-1, k)])
    return engage_ops.rescale(engage_ops.sam_scores(joined, neighbors, ptr=ptr)[: len(z)])
