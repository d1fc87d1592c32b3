"""The training loop, which serves every encoder, objective and guide."""

import copy
import math
import os
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data
from tqdm.auto import tqdm

from .config.resolve import CUSTOM, PARTS, resolve_device, resolve_settings
from .config.settings import Settings
from .data.batches import Batch, Subgraphs, WholeGraph, make_batches
from .data.graph import Graph
from .data.inputs import GraphData, collate, to_graph
from .distributed import join_torchrun, rank, world_size
from .encoders.stacks import ENCODERS, Custom, Encoder
from .guides.built_in import GUIDES, Guide
from .inference import CleanPass
from .objectives import OBJECTIVES, Objective
from .runs.storage import read_checkpoint, write_checkpoint
from .seeding import derive_seed, seeded
from .step import GraphedStep, Model, Step, autocast, tensor_cores

if TYPE_CHECKING:
    from .evaluation.protocols import Accuracy

CHECKPOINT_SECONDS = 30.0


class Diverged(FloatingPointError):
    """The loss or the embeddings are no longer finite."""


class Trainer:
    """Learns embeddings without labels: `Trainer(data).fit().embed()`.

    Args:
        data: one PyG graph, whose nodes are embedded, or a data set, list or `Batch` of graphs.
        encoder: "gcn", "gat", "gin", or a module whose `forward(x, edge_index)` returns node embeddings.
        objective: "simclr" (the default), "simsiam", "jse", "bgrl", "cca-ssg", "lagraph", or a subclass
            of `Objective`.
        guide: "sam" (the default), "heatmap", "random", "shuffled", "degree", "pagerank", or a function as
            `guides.py` describes.
        method: the objective and views of a published method, such as "DGI"; see `methods.py`.
        seed: decides the first weights and every draw. Torch's global generator is left as it was.
        device: by default a GPU if there is one.
        loader: a PyG loader of subgraphs of `data`, to train on instead of the whole graph.
        **settings: any field of `Settings`.
    """

    def __init__(
        self,
        data: GraphData,
        *,
        encoder: str | nn.Module | None = None,
        objective: str | type[Objective] | None = None,
        guide: str | Guide | None = None,
        method: str | None = None,
        seed: int = 0,
        device: str | torch.device | None = None,
        loader: Iterable[Data] | None = None,
        **settings: Any,
    ) -> None:
        if not isinstance(seed, (int, Integral)) or seed < 0:
            raise ValueError(f"seed must be a whole number from 0, got {seed!r}")
        data = collate(data)
        parts = {"encoder": encoder, "objective": objective, "guide": guide, "method": method}
        self.settings = resolve_settings(data, settings | parts)
        self.seed, self.device = int(seed), join_torchrun(resolve_device(device))
        self.labels: Tensor | None = data.y
        self.history: list[dict[str, float]] = []  # an entry for each finished epoch
        self.scores: Tensor | None = None  # what guides the views now
        self._guide = guide if callable(guide) else GUIDES[self.settings.guide]
        graph = to_graph(data, self.settings.max_degree)
        self._batches = make_batches(graph, self.settings, self.device, loader)
        self.graph = self._batches.graph  # the data as the encoder sees it
        with seeded(self.device, self.seed, "weights"):
            self._model = self._build_model(encoder, objective)
        self._step = self._build_step()
        self._calibrated = False  # whether the BatchNorm statistics are those of the clean data

    @property
    def encoder(self) -> nn.Module:
        """The network, to be called as `encoder(x, edge_index)`."""
        encoder = self._model.encoder
        return encoder.module if isinstance(encoder, Custom) else encoder

    @property
    def level(self) -> str:
        """What is embedded: "node" or "graph"."""
        return "node" if self.graph.ptr is None else "graph"

    def fit(
        self,
        checkpoint: str | os.PathLike[str] | None = None,
        *,
        progress: bool = True,
        on_epoch: Callable[["Trainer"], Mapping[str, float] | None] | None = None,
    ) -> "Trainer":
        """Trains for the remaining epochs, and leaves the encoder in evaluation mode.

        `checkpoint` is written every 30 seconds and at the end; if it exists, training resumes from it.
        `on_epoch` is called after each epoch, and the figures that it returns join `history`.
        """
        if checkpoint is not None and Path(checkpoint).exists():
            self._restore(read_checkpoint(Path(checkpoint)), checkpoint)
        done, epochs = len(self.history), self.settings.epochs
        saved_at = time.monotonic()
        hidden = not progress or rank() > 0 or done == epochs
        with tqdm(desc=f"seed {self.seed}", initial=done, total=epochs, unit="epoch", disable=hidden) as bar:
            for epoch in range(done, epochs):
                self.history.append({"loss": self._train_epoch(epoch, hidden)})
                if on_epoch is not None:
                    self.history[-1] |= {name: float(v) for name, v in (on_epoch(self) or {}).items()}
                bar.set_postfix(self.history[-1], refresh=False)
                bar.update()
                if checkpoint is not None and time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                    self.save(checkpoint)
                    saved_at = time.monotonic()
        self._model.eval()
        self._calibrate()
        if checkpoint is not None:
            self.save(checkpoint)
        return self

    def embed(self, data: GraphData | None = None) -> Tensor:
        """Float32 embeddings on the CPU, in the order of the training data, or of other `data` like it."""
        self._calibrate()
        with self._clean_pass(self.graph if data is None else self._like_training_data(data)) as clean:
            return self._finite(clean.embeddings()).float().cpu()

    def node_embeddings(self) -> Tensor:
        """The last layer's output for every node of the training data, at either level."""
        z = self._node_embeddings(self.graph)
        self._calibrate()  # that pass moved the BatchNorm statistics
        return z

    def current_scores(self) -> Tensor | None:
        """What the guide makes of the encoder as it is now; None if the views are random."""
        scores = self._score(self.graph)
        self._calibrate()
        return scores

    def evaluate(self) -> "Accuracy":
        """The accuracy of a classifier on `embed()`, given the labels in `data.y`."""
        from .evaluation.protocols import (
            evaluate,  # only this needs scikit-learn, which takes a second to import
        )

        return evaluate(self.embed(), self.labels, self.level, self.seed)

    def save(self, path: str | os.PathLike[str]) -> None:
        if rank() == 0:
            state = {
                "settings": asdict(self.settings),
                "seed": self.seed,
                "data": _fingerprint(self.graph),
                "history": self.history,
                "scores": self.scores,
                "encoder": self.encoder.state_dict(),
                "objective": self._model.objective.state_dict(),
                "optimizer": self._step.state(),
            }
            write_checkpoint(Path(path), state)

    @classmethod
    def load(cls, path: str | os.PathLike[str], data: GraphData, **arguments: Any) -> "Trainer":
        """A saved trainer, given its training data. Parts of your own must be among `arguments` again."""
        state = read_checkpoint(Path(path))
        for part in PARTS:
            if state["settings"][part] == CUSTOM and part not in arguments:
                raise ValueError(f"{path} was trained with a custom {part}; pass it as {part}=")
        saved = asdict(Settings.from_dict(state["settings"]))
        saved.update(seed=state["seed"], cuda_graph=False)
        trainer = cls(data, **(saved | arguments))
        trainer._restore(state, path)
        return trainer

    def _train_epoch(self, epoch: int, hide_progress: bool) -> float:
        # Processes share the scores and the order of the data, and each draws its own views.
        settings = self.settings
        since_warmup = epoch - round(settings.warmup * settings.epochs)
        sampled = isinstance(self._batches, Subgraphs)
        self._calibrated = False
        self._model.train()
        if since_warmup >= 0 and since_warmup % settings.refresh == 0 and not sampled:
            with seeded(self.device, self.seed, "scores", epoch):
                self.scores = self._score(self.graph)
        shared = torch.Generator().manual_seed(derive_seed(self.seed, "order", epoch))
        losses = []
        steps = self._batches.epoch(shared)
        with seeded(self.device, self.seed, "views", epoch, rank()), tensor_cores(self.device):
            # A second bar appears only when an epoch takes long.
            for batch in tqdm(steps, total=self._batches.steps, leave=False, delay=5, disable=hide_progress):
                # Searching all of a large graph would cost more than training on it.
                scores = self._score(batch.graph) if sampled and since_warmup >= 0 else self._scores_of(batch)
                losses.append(self._step(batch, scores))
        return self._finite(torch.stack(losses), "the loss").mean().item()

    def _node_embeddings(self, graph: Graph) -> Tensor:
        self._calibrated = False
        with self._clean_pass(graph) as clean, autocast(self.settings, self.device):
            return self._finite(clean.node_embeddings())

    def _score(self, graph: Graph) -> Tensor | None:
        scores = self._guide(graph, lambda: self._node_embeddings(graph), self.settings)
        if scores is not None and scores.shape != (graph.num_nodes,):
            raise ValueError(
                f"the guide must return {graph.num_nodes} scores, got shape {list(scores.shape)}"
            )
        return None if scores is None else scores.detach().to(graph.x.device)

    def _scores_of(self, batch: Batch) -> Tensor | None:
        if self.scores is None or batch.node_ids is None:
            return self.scores
        return self.scores[batch.node_ids].to(self.device)

    def _finite(self, values: Tensor, what: str = "an embedding") -> Tensor:
        if not all(math.isfinite(extreme) for extreme in torch.stack(values.aminmax()).tolist()):
            raise Diverged(
                f"training diverged: {what} is not finite after {len(self.history)} full epoch(s). "
                f"Lower lr (now {self.settings.lr:g}), or scale down large features and edge weights."
            )
        return values

    def _calibrate(self) -> None:
        if not self._calibrated:
            with self._clean_pass(self.graph) as clean:
                clean.calibrate()
        self._calibrated = True

    @contextmanager
    def _clean_pass(self, graph: Graph) -> Iterator[CleanPass]:
        encoder, device = self._model.encoder, self.device
        if isinstance(self._batches, Subgraphs) and graph.x.device != device:
            # A graph that had to be sampled does not fit on the device, so the encoder goes to the graph.
            visitor = copy.deepcopy(encoder).to(graph.x.device)
            yield CleanPass(visitor, graph, 0, graph.x.device)
            encoder.load_state_dict(visitor.state_dict())
        else:
            with tensor_cores(device):
                yield CleanPass(encoder, graph, self.settings.batch_size, device)

    def _like_training_data(self, data: GraphData) -> Graph:
        graph = to_graph(collate(data), self.settings.max_degree)
        if graph.x.size(1) != self.graph.x.size(1):
            raise ValueError(f"the encoder takes {self.graph.x.size(1)} features, got {graph.x.size(1)}")
        if self.level == "node":
            return replace(graph, ptr=None)
        if graph.ptr is None:
            return replace(graph, ptr=graph.edge_index.new_tensor([0, graph.num_nodes]))
        return graph

    def _build_model(self, encoder: str | nn.Module | None, objective: str | type[Objective] | None) -> Model:
        settings = self.settings
        if not isinstance(encoder, nn.Module):
            weights = self.graph.edge_weight
            if settings.encoder == "gcn" and weights is not None and not (weights >= 0).all():
                raise ValueError(
                    "GCN divides by the root of weighted degrees, so edge_weight must be 0 or more"
                )
            encoder = ENCODERS[settings.encoder](self.graph.x.size(1), settings)
        network = (encoder if isinstance(encoder, Encoder) else Custom(encoder)).to(self.device)
        network.num_features, network.readout = self.graph.x.size(1), settings.readout
        # A trial on one batch finds the width, and gives lazy layers their shapes.
        trial = next(self._batches.epoch(torch.Generator().manual_seed(0)))
        width = CleanPass(network, trial.graph, 0, self.device).embeddings().size(1)
        kind = objective if isinstance(objective, type) else OBJECTIVES[settings.objective]
        return Model(network, kind(network, width, settings)).to(self.device)

    def _build_step(self) -> Step:
        if not self.settings.cuda_graph:
            return Step(self._model, self.settings, self.device)
        needs = {
            "a CUDA device": self.device.type == "cuda",
            "a single process": world_size() == 1,
            "masked views": self.settings.view1 == self.settings.view2 == "mask",
            "an objective other than jse": self.settings.objective != "jse",
            "a built-in encoder": not isinstance(self._model.encoder, Custom),
            "the whole data in each step": isinstance(self._batches, WholeGraph),
        }
        if not all(needs.values()):
            raise ValueError(f"cuda_graph needs {' and '.join(need for need in needs if not needs[need])}")
        return GraphedStep(self._model, self.settings, self.device)

    def _restore(self, state: dict[str, Any], path: str | os.PathLike[str]) -> None:
        changes = Settings.from_dict(state["settings"]).differences(self.settings)
        if state["seed"] != self.seed:
            changes.append(f"seed was {state['seed']}, now {self.seed}")
        if state["data"] != _fingerprint(self.graph):
            changes.append("the data differs")
        if changes:
            raise ValueError(f"{path} belongs to another run: {'; '.join(changes)}")
        try:
            self.encoder.load_state_dict(state["encoder"])
            self._model.objective.load_state_dict(state["objective"])
        except RuntimeError as error:
            raise ValueError(f"the weights in {path} do not fit this model: {error}") from error
        self._model.eval()
        self._step.load_state(state["optimizer"])
        self.history = state["history"]
        self.scores = None if state["scores"] is None else state["scores"].to(self.graph.x.device)
        self._calibrated = False


def _fingerprint(graph: Graph) -> int:
    checksum = 0
    for tensor in (graph.x, graph.edge_index, graph.ptr, graph.edge_weight):
        if tensor is not None:
            checksum = zlib.crc32(tensor.cpu().contiguous().numpy(), checksum)  # type: ignore[arg-type]
    return checksum
