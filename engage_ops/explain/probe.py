"""A classifier or regressor for an encoder that was trained without labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import global_add_pool

from engage_ops.explain.copies import Part
from engage_ops.explain.models import evaluating, features, hooked, named_layers
from engage_ops.model_arguments import accepted, unwrapped

NODES_AT_ONCE = 50_000  # of a set of graphs; bounds the memory of fitting


class LinearProbe(nn.Module):
    """A linear model on a frozen encoder, fitted here: a model with predictions for any explainer.

    Args:
        encoder: Returns node embeddings, or a list of them by layer. It becomes the submodule ``encoder``.
        data: One graph gives a model of nodes; a ``Batch`` gives a model of graphs, on summed node
            embeddings. Integer ``y`` gives logits by logistic regression, and float ``y`` ridge regression.
        rows: The nodes or graphs whose labels it may use, as indices or a mask. The default is all.
        layers: Names of the encoder's submodules, whose outputs it reads side by side instead.
    """

    def __init__(
        self, encoder: nn.Module, data: Data, rows: Tensor | None = None, layers: Sequence[str] = ()
    ) -> None:
        super().__init__()
        self.encoder, self.graph_level, self.layers = encoder, isinstance(data, Batch), list(layers)
        with evaluating(encoder):
            z = self._embed_all(data)
        weight, bias = fit_linear(z, data.y, rows)
        self.weight, self.bias = nn.Buffer(weight), nn.Buffer(bias)
        self.eval()

    @property
    def num_features(self) -> int:
        """Of the encoder's input, or 0 if it does not say."""
        return getattr(self.encoder, "num_features", getattr(self.encoder, "in_channels", 0))

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        batch: Tensor | None = None,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
        edge_type: Tensor | None = None,
        node_type: Tensor | None = None,
    ) -> Tensor:
        edges = {"edge_weight": edge_weight, "edge_attr": edge_attr, "edge_type": edge_type}
        z = self._embed(x, edge_index, edges | {"batch": batch, "node_type": node_type})
        return nn.functional.linear(z, self.weight, self.bias)

    def _embed_all(self, data: Data) -> Tensor:
        x, extras = features(self.encoder, data), accepted(self, data.to_dict())
        if not self.graph_level or x is None or len(x) <= NODES_AT_ONCE:
            return self._embed(x, data.edge_index, extras)
        graphs, sums = int(data.batch.max()) + 1, None
        chunks = data.batch // max(1, graphs * NODES_AT_ONCE // len(x))
        for chunk in chunks.unique():
            part = Part.of(chunks == chunk, x, data.edge_index, data.batch, extras)
            present, part.extras["batch"] = part.extras["batch"].unique(return_inverse=True)
            z = self._embed(part.x, part.edge_index, part.extras)
            sums = (z.new_zeros(graphs, z.size(1)) if sums is None else sums).index_copy_(0, present, z)
        assert sums is not None
        return sums

    def _embed(self, x: Tensor | None, edge_index: Tensor, extras: Mapping[str, Any]) -> Tensor:
        outputs: list[Tensor] = []
        with hooked(named_layers(self.encoder, self.layers), lambda output: outputs.append(output.clone())):
            z = unwrapped(self.encoder)(x, edge_index, **accepted(self.encoder, extras))
        outputs = outputs or ([z] if isinstance(z, Tensor) else list(z))
        if self.graph_level:
            outputs = [global_add_pool(layer, extras.get("batch")) for layer in outputs]
        return torch.cat(outputs, dim=1)


def fit_linear(z: Tensor, y: Tensor | None, rows: Tensor | None) -> tuple[Tensor, Tensor]:
    """The weight and bias that predict `y` from `z`, having read only those rows of it."""
    # Only fitting needs scikit-learn, which takes a second to import.
    from sklearn.linear_model import LogisticRegression, RidgeCV
    from sklearn.preprocessing import StandardScaler

    if not isinstance(y, Tensor) or y.shape[:1] != z.shape[:1]:
        raise ValueError(f"data.y must be a tensor with a label for each of {len(z)} rows")
    chosen = slice(None) if rows is None else torch.as_tensor(rows).cpu()
    labels, scaler = y.detach().cpu().reshape(len(z), -1)[chosen], StandardScaler()
    if not len(labels):
        raise ValueError("rows= chooses no labels")
    points = scaler.fit_transform(z.detach().cpu().double()[chosen].numpy())
    if y.is_floating_point():
        if not labels.isfinite().all():
            raise ValueError("data.y has gaps; choose the labelled ones with rows=")
        fitted = RidgeCV(torch.logspace(-2, 4, 7).tolist()).fit(points, labels.double().numpy())
    elif labels.size(1) != 1:
        raise ValueError(f"data.y must hold {len(z)} integer class labels, got shape {list(y.shape)}")
    elif labels.min() < 0:
        raise ValueError("data.y has negative labels; choose the labelled ones with rows=")
    else:
        fitted = LogisticRegression(max_iter=1000).fit(points, labels[:, 0].numpy())

    weight = torch.from_numpy(fitted.coef_ / scaler.scale_).double().view(-1, z.size(1))
    bias = torch.as_tensor(fitted.intercept_) - weight @ torch.from_numpy(scaler.mean_)
    if not y.is_floating_point():
        if len(fitted.classes_) == 2:  # scikit-learn gives the difference of the two logits
            weight, bias = torch.cat([-weight, weight]) / 2, torch.cat([-bias, bias]) / 2
        # Logit i belongs to label i, and a label that the chosen rows lack is never predicted.
        seen, classes = torch.from_numpy(fitted.classes_).long(), int(y.max()) + 1
        weight = weight.new_zeros(classes, z.size(1)).index_copy_(0, seen, weight)
        bias = bias.new_full((classes,), -1e4).index_copy_(0, seen, bias)
    return weight.to(z), bias.to(z)
