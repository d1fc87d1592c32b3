"""A classifier for an encoder that was trained without labels."""

import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import global_add_pool

from engage_ops.explain.models import accepted, evaluating


class LinearProbe(nn.Module):
    """Logistic regression on a frozen encoder, fitted here: a model with logits for any explainer.

    Args:
        encoder: Returns node embeddings. It becomes the submodule ``encoder``.
        data: With class labels ``y``. One graph gives a node classifier; a ``Batch`` gives a graph
            classifier on summed node embeddings.
        rows: The nodes or graphs whose labels it may use, as indices or a mask. The default is all.
    """

    def __init__(self, encoder: nn.Module, data: Data, rows: Tensor | None = None) -> None:
        super().__init__()
        self.encoder, self.graph_level = encoder, isinstance(data, Batch)
        with evaluating(encoder):
            z = self._embed(data.x, data.edge_index, data.to_dict())
        if data.y is None or data.y.numel() != len(z) or data.y.is_floating_point():
            raise ValueError(f"data.y must hold {len(z)} integer class labels")
        chosen = slice(None) if rows is None else rows.cpu()
        points, labels = z.cpu().double()[chosen].numpy(), data.y.cpu().flatten()[chosen].numpy()
        if labels.min() < 0:
            raise ValueError("data.y has negative labels; choose the labelled ones with rows=")
        scaler = StandardScaler()
        regression = LogisticRegression(max_iter=1000).fit(scaler.fit_transform(points), labels)

        weight = torch.from_numpy(regression.coef_ / scaler.scale_)
        bias = torch.from_numpy(regression.intercept_) - weight @ torch.from_numpy(scaler.mean_)
        if len(regression.classes_) == 2:  # scikit-learn gives the difference of the two logits
            weight, bias = torch.cat([-weight, weight]) / 2, torch.cat([-bias, bias]) / 2
        # Logit i belongs to label i, and a label that the chosen rows lack is never predicted.
        seen, classes = torch.from_numpy(regression.classes_).long(), int(data.y.max()) + 1
        self.weight = nn.Buffer(weight.new_zeros(classes, z.size(1)).index_copy_(0, seen, weight).to(z))
        self.bias = nn.Buffer(bias.new_full((classes,), -1e4).index_copy_(0, seen, bias).to(z))
        self.eval()

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        batch: Tensor | None = None,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
    ) -> Tensor:
        z = self._embed(x, edge_index, {"batch": batch, "edge_weight": edge_weight, "edge_attr": edge_attr})
        return nn.functional.linear(z, self.weight, self.bias)

    def _embed(self, x: Tensor, edge_index: Tensor, extras: dict[str, Tensor | None]) -> Tensor:
        z = self.encoder(x, edge_index, **accepted(self.encoder, extras))
        return global_add_pool(z, extras.get("batch")) if self.graph_level else z
