"""Embedding with a trained encoder, which needs neither the trainer nor the training data."""

import copy
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from .config.parts import CUSTOM, ENCODERS
from .config.resolve import resolve_device
from .config.settings import Settings
from .config.spelling import match_name
from .data.devices import fits
from .data.features import Features
from .data.graph import Graph
from .data.inputs import GraphData, collate, edges_of, has_features, node_features, to_graph
from .data.preparation import Inputs
from .encoders.base import Encoder
from .encoders.custom import Custom
from .inference import CleanPass, batch_norms
from .precision import autocast, float32_by_default, tensor_cores, true_float32
from .runs.checkpoint import CHECKPOINT_FILE, Checkpoint, load_weights


class Diverged(FloatingPointError):
    """The loss or the embeddings are no longer finite."""


def diverged(what: str, settings: Settings) -> Diverged:
    return Diverged(
        f"training diverged: {what} is not finite. "
        f"Lower lr (now {settings.lr:g}), or scale down large features and edge weights."
    )


def finite(values: Tensor, what: str, settings: Settings) -> Tensor:
    if not all(math.isfinite(extreme) for extreme in torch.stack(values.aminmax()).tolist()):
        raise diverged(what, settings)
    return values


class Embedder:
    """An encoder, with all that turns data into its input and its output into embeddings."""

    def __init__(
        self, settings: Settings, inputs: Inputs, device: torch.device, encoder: nn.Module | None = None
    ) -> None:
        self.settings, self.inputs, self.device = settings, inputs, device
        if encoder is None:
            with float32_by_default():
                encoder = ENCODERS[settings.encoder](inputs.num_features, settings)
        self.network = (encoder if isinstance(encoder, Encoder) else Custom(encoder)).to(device)
        self.network.num_features, self.network.readout = inputs.num_features, settings.readout
        if isinstance(self.network, Custom):
            self.network.x_like = inputs.x_like
        self.calibrated = False  # whether the BatchNorm statistics are those of the clean training data
        self.frozen = False  # whether they stay as they are, whatever data comes

    @property
    def encoder(self) -> nn.Module:
        """The PyG module, to be called as `encoder(x, edge_index)`."""
        return self.network.module if isinstance(self.network, Custom) else self.network

    @property
    def level(self) -> str | None:
        """What is embedded: "node" or "graph"."""
        return self.inputs.level

    @property
    def features(self) -> Features:
        """What was fitted to the features of the training data."""
        return Features(self.inputs.features)

    def transform(self, data: Data) -> Data:
        """A shallow copy of a graph or a batch, with the `x` and `edge_attr` that `encoder` takes."""
        data = copy.copy(self.inputs.transform(data))
        if self.inputs.x_like is None:
            data.x = node_features(data, edges_of(data)[0], self.settings.max_degree)
        return data

    def embed(self, data: GraphData) -> Tensor:
        """Float32 embeddings on the CPU, in the order of `data`. The encoder stays as it is."""
        return self.embed_graph(self.prepare(data))

    def prepare(self, data: GraphData) -> Graph:
        """`data` as the encoder saw its training data."""
        data = self.inputs.transform(collate(data))
        graph, inputs = to_graph(data, self.settings.max_degree), self.inputs
        if inputs.has_features and not has_features(data):
            raise ValueError("the encoder was trained on features, and the data has no x")
        if inputs.num_features not in (0, graph.x.size(1)):
            raise ValueError(f"the encoder takes {inputs.num_features} features, got {graph.x.size(1)}")
        self._check(data, graph)
        if (self.level or ("graph" if isinstance(data, Batch) else "node")) == "node":
            return replace(graph, ptr=None)
        if graph.ptr is None:
            return replace(graph, ptr=graph.edge_index.new_tensor([0, graph.num_nodes]))
        return graph

    def _check(self, data: Data, graph: Graph) -> None:
        """Refuses data of which the encoder would silently get less than it should."""
        for name in {"edge_attr", "edge_type", "node_type"} & set(self.network.arguments):
            if getattr(graph, name) is None and (name in data or name in self.inputs.attributes):
                raise ValueError(f"the encoder reads {name}, which needs a row for each {name[:4]}")
        weights = graph.edge_weight
        if self.settings.encoder == "gcn" and weights is not None and not (weights >= 0).all():
            raise ValueError("GCN divides by the root of weighted degrees, so edge_weight must be 0 or more")
        if self.inputs.x_like is not None and graph.x.max() >= 2**24:
            raise ValueError(f"integers in x must be below {2**24:,}, since views hold them as float32")

    def try_out(self, data: Data, graph: Graph, trial: Graph) -> int:
        """The width of the embeddings. The trial also shapes lazy layers, and finds how to pass integers."""
        network, errors = self.network, []
        for x_like in network.ways_to_pass(data.x) if isinstance(network, Custom) else [None]:
            if isinstance(network, Custom):
                network.x_like, self.inputs = x_like, replace(self.inputs, x_like=x_like)
            self._check(data, graph)
            try:
                return CleanPass(network, trial, 0, self.device).embeddings().size(1)
            except (RuntimeError, IndexError, AssertionError) as error:
                errors.append(error)
        raise errors[0]

    def embed_graph(self, graph: Graph) -> Tensor:
        with self._clean_pass(graph) as clean, true_float32(clean.device):
            return finite(clean.embeddings(), "an embedding", self.settings).float().cpu()

    def node_embeddings(self, graph: Graph) -> Tensor:
        """The last layer, at the precision of training. It moves the BatchNorm statistics.

        It may not be finite, since a check would wait for the device.
        """
        self.calibrated = False
        with (
            self._clean_pass(graph) as clean,
            tensor_cores(clean.device),
            autocast(self.settings, self.device),
        ):
            return clean.node_embeddings(estimate=not self.frozen)

    def calibrate(self, graph: Graph) -> None:
        """Estimates the BatchNorm statistics on the training data, unless they are still those."""
        if not (self.calibrated or self.frozen):
            with self._clean_pass(graph) as clean, true_float32(clean.device):
                clean.calibrate()
        self.calibrated = True

    @contextmanager
    def _clean_pass(self, graph: Graph) -> Iterator[CleanPass]:
        if fits(graph, max(self.settings.widths), self.device):
            graph = graph.to(self.device)
        if graph.ptr is None and graph.x.device != self.device:
            # One graph cannot move to the device in parts, so the encoder goes to the graph.
            visitor = copy.deepcopy(self.network).to(graph.x.device)
            yield CleanPass(visitor, graph, 0, graph.x.device)
            self.network.load_state_dict(visitor.state_dict())
        else:
            yield CleanPass(self.network, graph, self.settings.batch_size, self.device)


def load_model(
    path: str | os.PathLike[str],
    *,
    encoder: nn.Module | None = None,
    device: str | torch.device | None = None,
    level: str | None = None,
) -> Embedder:
    """The trained model in a checkpoint, or in the `--out` folder of `engage train`.

    Args:
        encoder: a module like the one that was trained, if that was your own. It gets the stored weights.
        device: by default a GPU if there is one.
        level: "node" or "graph", to embed the other kind of item than in training.
    """
    file = Path(path).expanduser()
    file = file / CHECKPOINT_FILE if file.is_dir() else file
    stored = Checkpoint.read(file)
    if stored.settings.encoder == CUSTOM and encoder is None:
        raise ValueError(f"{file} was trained with a custom encoder; pass it to load_model as encoder=")
    inputs = stored.inputs
    if level is not None:
        inputs = replace(inputs, level=match_name("level", level, ("node", "graph")))
    with torch.random.fork_rng([]):  # making layers draws their first weights
        model = Embedder(stored.settings, inputs, resolve_device(device), encoder)
    load_weights(model.encoder, stored.encoder, file)
    if batch_norms(model.network) and not stored.calibrated:
        raise ValueError(
            f"{file} was saved in the middle of training, with the BatchNorm statistics of masked views. "
            "Resume the run, or save it again with Trainer.load(path, data).save(path)."
        )
    model.network.eval()
    model.frozen = True
    return model
