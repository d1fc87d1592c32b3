"""What our explainers share as PyG algorithms: the settings they accept, `index`, and their masks."""

import torch
from torch import Tensor
from torch_geometric.explain import ExplainerAlgorithm, Explanation
from torch_geometric.explain.config import MaskType, ModelConfig, ModelMode, ModelReturnType, ModelTaskLevel


class NodeAndEdgeAlgorithm(ExplainerAlgorithm):
    """An algorithm that scores whole nodes and edges, at node or graph level."""

    def supports(self) -> bool:
        if self.explainer_config.node_mask_type not in (None, MaskType.object):
            raise ValueError(f"{type(self).__name__} scores whole nodes: use node_mask_type='object' or None")
        if self.model_config.task_level == ModelTaskLevel.edge:
            raise ValueError(f"{type(self).__name__} explains nodes and graphs, not task_level='edge'")
        return True

    @property
    def graph_level(self) -> bool:
        return self.model_config.task_level == ModelTaskLevel.graph

    @property
    def regression(self) -> bool:
        return self.model_config.mode == ModelMode.regression

    def graph_of_nodes(self, x: Tensor, edge_index: Tensor, batch: Tensor | None) -> Tensor:
        for name, value in (("x", x), ("edge_index", edge_index)):
            if not isinstance(value, Tensor) or value.layout != torch.strided:
                got = value.layout if isinstance(value, Tensor) else type(value).__name__
                raise TypeError(f"{type(self).__name__} needs {name} as one dense tensor, got {got}")
        return x.new_zeros(len(x), dtype=torch.long) if batch is None else batch

    def count_items(self, batch: Tensor) -> int:
        """How many predictions there are: one for each graph, or for each node."""
        return int(batch.max()) + 1 if self.graph_level else len(batch)

    def by_item(self, values: Tensor, items: int, name: str) -> Tensor:
        """The model's output or the target as `[items, columns]`."""
        if not isinstance(values, Tensor):
            raise TypeError(f"{name} must be one tensor, got {type(values).__name__}")
        # A model that squeezes its output loses the row of a single graph, and PyG flattens binary targets.
        if (values.dim() > 1 and len(values) != items) or values.numel() % items:
            level = self.model_config.task_level.value
            raise ValueError(
                f"{name} must have a row for each of {items} {level}s, got shape {list(values.shape)}; "
                "check task_level and batch=, or put a LinearProbe on an encoder"
            )
        return values.reshape(items, -1)

    def explanation(self, node_mask: Tensor, edge_mask: Tensor, **extras: Tensor) -> Explanation:
        """With only the masks that were asked for."""
        config = self.explainer_config
        return Explanation(
            node_mask=node_mask.float().unsqueeze(1) if config.node_mask_type else None,
            edge_mask=edge_mask.float() if config.edge_mask_type else None,
            **extras,
        )


def chosen_items(index: Tensor | int | None, items: int, device: torch.device) -> Tensor:
    """The rows that `output[index]` takes, each once. So `index` may be a mask, or count from the end."""
    rows = torch.arange(items)
    if index is not None:
        # On the host, where a wrong index raises an error instead of stopping the GPU.
        try:
            rows = rows[torch.as_tensor(index).cpu()].unique()
        except IndexError as error:
            raise IndexError(f"index must choose among {items} predictions: {error}") from None
    return rows.to(device)


def checked_column(column: int, columns: int) -> int:
    if not -columns <= column < columns:
        raise ValueError(f"the model has outputs 0 to {columns - 1}, got {column}")
    return column


def probabilities(output: Tensor, config: ModelConfig) -> Tensor:
    """`[rows, classes]` from a classifier's `[rows, columns]`. Each binary column gives two: no, then yes."""
    as_given = config.return_type == ModelReturnType.probs
    if config.mode == ModelMode.multiclass_classification:
        return output if as_given else output.softmax(dim=1)
    yes = output if as_given else output.sigmoid()
    return torch.stack([1 - yes, yes], dim=2).flatten(1)
