"""Running the encoder on clean data."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from .data.batches import count_parts
from .data.graph import Graph, View
from .data.windows import arrange, cut
from .encoders.base import Encoder

# Without gradients and a second view, this many batches take about the memory of one training step.
BATCHES_AT_ONCE = 8
# Up to this many values in a layer, scoring takes all graphs through a built-in encoder at once.
LAYER_AT_ONCE = 2**25


class CleanPass:
    """Runs an encoder over all of `graph` on `device`, in batches of graphs, without gradients."""

    def __init__(self, encoder: Encoder, graph: Graph, batch_size: int, device: torch.device) -> None:
        self.encoder, self.graph, self.device = encoder, graph, device
        self.batch_size = batch_size if graph.ptr is not None and batch_size < graph.num_items else 0

    def embeddings(self) -> Tensor:
        """A row per node or graph, under the BatchNorm statistics that the encoder has now."""
        return self._collect(self.encoder.embed)

    def node_embeddings(self, estimate: bool = True) -> Tensor:
        """The last layer, by default under BatchNorm statistics estimated on this data."""
        small = self._takes_windows() and self.graph.num_nodes * self.encoder.widest <= LAYER_AT_ONCE
        if (self.batch_size and not small) or not estimate:
            if estimate:
                self.calibrate()
            return self._collect(self.encoder.last_layer)
        with _mode(self.encoder, training_norms=True):  # one batch is its own estimate: one pass is enough
            return self.encoder.last_layer(self.graph.to(self.device).view())

    def calibrate(self) -> None:
        """Replaces the BatchNorm statistics, which training took from masked views, by clean ones."""
        norms = batch_norms(self.encoder)
        if not norms:
            return
        momenta = [norm.momentum for norm in norms]
        for norm in norms:
            norm.reset_running_stats()
        # Data sets are often sorted by class, and such batches would each have statistics of their own.
        order = torch.randperm(self.graph.num_items, generator=torch.Generator().manual_seed(0))
        seen = 0
        try:
            with _mode(self.encoder, training_norms=True):
                for view in self._views(order, self.batch_size):
                    seen += view.graph.num_nodes
                    for norm in norms:
                        norm.momentum = view.graph.num_nodes / seen
                    self.encoder.last_layer(view)
        finally:
            for norm, momentum in zip(norms, momenta, strict=True):
                norm.momentum = momentum

    def _collect(self, encode: Callable[[View], Tensor]) -> Tensor:
        with _mode(self.encoder, training_norms=False):
            views = self._views(torch.arange(self.graph.num_items), BATCHES_AT_ONCE * self.batch_size)
            parts = [encode(view).to(self.graph.x.device) for view in views]
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def _views(self, order: Tensor, size: int) -> Iterator[View]:
        graph = self.graph
        if not 0 < size < len(order):
            yield graph.to(self.device).view()
            return
        batches = list(order.tensor_split(count_parts(len(order), size)))
        if self._takes_windows():
            edges = self.encoder.edges(graph, [None])
            edges = edges._replace(matrix=edges.matrix.presorted(transposed_too=False))
            arranged, spans = arrange(graph, batches)
            for window, _ in (cut(graph, arranged, span, padded=False) for span in spans):
                yield View(window, window.x, edges=edges.window(window.nodes))
        else:
            for graphs in batches:
                yield graph.select(graphs.to(graph.x.device))[0].to(self.device).view()

    def _takes_windows(self) -> bool:
        return self.encoder.capturable and self.graph.x.device == self.device


def batch_norms(module: nn.Module) -> list[_BatchNorm]:
    return [part for part in module.modules() if isinstance(part, _BatchNorm)]


@contextmanager
def _mode(module: nn.Module, training_norms: bool) -> Iterator[None]:
    """No gradients and no dropout. Only BatchNorm may be in training mode."""
    was_training = module.training
    module.eval()
    for norm in batch_norms(module):
        norm.train(training_norms)
    try:
        with torch.no_grad():
            yield
    finally:
        module.train(was_training)
