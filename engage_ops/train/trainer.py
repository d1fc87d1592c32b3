"""The training loop, which serves every encoder, objective and guide."""

import math
import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data
from tqdm.auto import tqdm

from .config.parts import CUSTOM, PARTS
from .config.resolve import checked_choices, resolve_device, resolve_settings
from .config.settings import Settings
from .config.tuned import version_1_defaults
from .data.features import Features
from .data.graph import Graph
from .data.inputs import GraphData, collate
from .data.preparation import Inputs, fit_features
from .diagnosis import warn_if_at_chance
from .distributed import join_torchrun, rank
from .embedder import Embedder, diverged, finite
from .evaluation.accuracy import Accuracy
from .evaluation.targets import Targets
from .guides.built_in import Guide
from .objectives import Objective
from .precision import tensor_cores
from .runs.checkpoint import Checkpoint, Clock
from .runs.identity import data_digest, digest
from .runs.own_parts import part_digests
from .runs.storage import sole_writer
from .seeding import derive_seed, seeded
from .state import State

# How far the progress bar's loss may lag behind replayed steps.
READ_SECONDS = 0.5

OnEpoch = Callable[["Trainer"], Mapping[str, float] | None]


class Trainer:
    """Learns embeddings without labels: `Trainer(data).fit().embed()`.

    Args:
        data: one PyG graph, whose nodes are embedded, or a data set, list or `Batch` of graphs.
        encoder: "gcn", "gat", "gin", "gine", or a module whose `forward(x, edge_index)` returns node
            embeddings.
        objective: "simclr" (the default), "simsiam", "jse", "bgrl", "cca-ssg", "lagraph", or a subclass
            of `Objective`.
        guide: "sam" (the default), "heatmap", "even", "random", "shuffled", "degree", "pagerank", or a
            function as `guides/built_in.py` describes.
        method: the objective and views of a published method, such as "DGI"; see `config/presets.py`.
        seed: decides the first weights and every draw. Torch's global generator is left as it was.
        device: by default a GPU if there is one.
        loader: a PyG loader of subgraphs of `data`, to train on instead of the whole graph.
        features: "fitted" (the default for built-in encoders), "given", or `Features` fitted before.
        pretrained: a model from `load_model`, whose weights, features and settings training starts from.
        settings: complete settings, such as another trainer's, in place of the defaults.
        **chosen: any field of `Settings`.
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
        features: str | Features | None = None,
        pretrained: Embedder | None = None,
        settings: Settings | None = None,
        **chosen: Any,
    ) -> None:
        if not isinstance(seed, (int, Integral)) or seed < 0:
            raise ValueError(f"seed must be a whole number from 0, got {seed!r}")
        self.data = collate(data)
        parts = {"encoder": encoder, "objective": objective, "guide": guide}
        chosen |= parts | {"method": method, "features": None if isinstance(features, Features) else features}
        if pretrained is not None:
            settings = settings or pretrained.settings
        self._chosen = checked_choices(chosen).keys()
        settings = resolve_settings(self.data, chosen, stored=settings, own_loader=loader is not None)
        self._own: dict[str, Any] = {
            kind: part
            for kind, part in (parts | {"loader": loader}).items()
            if not isinstance(part, str | None)
        }
        for kind in PARTS.keys() - self._own.keys():
            if getattr(settings, kind) == CUSTOM:
                raise ValueError(f"the run was trained with a custom {kind}; pass it as {kind}=")
        self.seed, self.device = int(seed), join_torchrun(resolve_device(device))
        self.labels: Tensor | None = self.data.y
        self._unread: list[Tensor] = []  # the losses of finished epochs that `history` does not have yet
        if pretrained is None:
            fitted = features if isinstance(features, Features) else fit_features(self.data, settings)
            inputs, weights = Inputs(fitted.state(), self.data.get("column_names")), None
        else:
            inputs, weights = pretrained.inputs, pretrained.encoder.state_dict()
        self._state = State(self.data, settings, self.seed, self.device, self._own, inputs, weights)
        self._part_digests = part_digests(self._own)  # now, before training changes what they refer to
        if weights is not None:
            self._part_digests["pretrained model"] = digest(weights.values())

    @property
    def settings(self) -> Settings:
        return self._state.settings

    @property
    def graph(self) -> Graph:
        """The data as the encoder sees it."""
        return self._state.batches.graph

    @property
    def history(self) -> list[dict[str, float]]:
        """An entry for each finished epoch."""
        return self._state.history

    @property
    def embedder(self) -> Embedder:
        return self._state.embedder

    @property
    def encoder(self) -> nn.Module:
        """The network, to be called as `encoder(x, edge_index)`."""
        return self.embedder.encoder

    @property
    def features(self) -> Features:
        """What was fitted to the features: `encoder` takes `features(data).x`."""
        return self.embedder.features

    @property
    def level(self) -> str:
        """What is embedded: "node" or "graph"."""
        return "node" if self.graph.ptr is None else "graph"

    @property
    def scores(self) -> Tensor | None:
        """What guides the views now."""
        return self._state.scorer.scores

    def fit(
        self,
        checkpoint: str | os.PathLike[str] | None = None,
        *,
        progress: bool = True,
        on_epoch: OnEpoch | None = None,
    ) -> "Trainer":
        """Trains for the remaining epochs, and leaves the encoder in evaluation mode.

        `checkpoint` is written every 30 seconds and at the end; if it exists, training resumes from it.
        `on_epoch` is called after each epoch. The figures that it returns join `history`, and it may call
        `stop`.
        """
        path, self._state.stopped = None if checkpoint is None else Path(checkpoint), False
        with sole_writer(path) if path and rank() == 0 else nullcontext():
            if path and path.exists():
                self._restore(Checkpoint.read(path))
            self._train(path, progress and rank() == 0, on_epoch)
            self._state.model.eval()
            self.embedder.calibrate(self.graph)
            if path:
                self.save(path)
        if rank() == 0 and "loader" not in self._own:  # the size of a loader's steps is not known
            losses = [epoch["loss"] for epoch in self.history]
            warn_if_at_chance(losses, self._state.model.objective, self.graph, self.settings)
        return self

    def train_epoch(self, after_step: Callable[[], None] = lambda: None) -> float:
        """Trains the next epoch, or the rest of an interrupted one, and returns its mean loss."""
        self._state.model.train()
        with tensor_cores(self.device):
            self._run_epoch(after_step)
        self._read_losses()
        return self.history[-1]["loss"]

    def stop(self) -> None:
        """Called from `on_epoch`, ends `fit` after this epoch."""
        self._state.stopped = True

    def embed(self, data: GraphData | None = None) -> Tensor:
        """Float32 embeddings on the CPU, in the order of the training data, or of other `data` like it."""
        self.embedder.calibrate(self.graph)
        return self.embedder.embed_graph(self.graph) if data is None else self.embedder.embed(data)

    def node_embeddings(self) -> Tensor:
        """The last layer's output for every node of the training data, at either level."""
        z = finite(self.embedder.node_embeddings(self.graph), "an embedding", self.settings)
        self.embedder.calibrate(self.graph)  # that pass moved the BatchNorm statistics
        return z

    def current_scores(self) -> Tensor | None:
        """What the guide makes of the encoder as it is now; None if the views are random."""
        with seeded(self.device, self.seed, "scores", len(self.history)):
            scores = self._state.scorer.score()
        finite(self._state.scorer.taint(torch.zeros(1)), "an embedding", self.settings)
        self.embedder.calibrate(self.graph)
        return scores

    def evaluate(
        self, split: str | None = None, *, task: str | None = None, few: int | None = None
    ) -> Accuracy:
        """How well `embed()` predicts the labels in `data.y`.

        Args:
            split: "given" (the data's own masks; the default if it has them), "random" or "scaffold".
            task: "classes", "binary" or "regression"; by default what the labels look like.
            few: train on only this many labels of each class.
        """
        targets = replace(Targets.of(self.data), labels=self.labels)
        return targets.evaluate(self.embed(), self.level, self.seed, split, task, few)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a checkpoint, for `fit`, `Trainer.load` and `load_model`."""
        if rank() > 0:
            return
        self._read_losses()
        self._state.checkpoint(self._data_digest, self._part_digests).write(Path(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str], data: GraphData, **arguments: Any) -> "Trainer":
        """A saved trainer, given its training data. Parts of your own must be among `arguments` again."""
        stored = Checkpoint.read(Path(path))
        settings = replace(stored.settings, cuda_graph=True)
        same: dict[str, Any] = {
            "settings": settings,
            "seed": stored.seed,
            "features": Features(stored.inputs.features),
        }
        trainer = cls(data, **same | arguments)
        if stored.parts is not None:
            trainer._part_digests = stored.parts  # the caller vouches for them
        trainer._restore(stored)
        return trainer

    def _train(self, path: Path | None, progress: bool, on_epoch: OnEpoch | None) -> None:
        epochs, clock, read_at = self.settings.epochs, Clock(), time.monotonic()
        steps, done = self._state.batches.steps or 0, len(self.history)
        bar = tqdm(
            desc=f"seed {self.seed}",
            initial=done * steps + len(self._state.losses),
            total=epochs * steps or None,
            unit="step",
            disable=not progress or done >= epochs or self._state.stopped,
        )

        def after_step() -> None:
            bar.update()
            if path and clock.due_after_step():
                self.save(path)

        self._state.model.train()
        with bar, ExitStack() as stack:
            stack.callback(self._read_losses)
            for epoch in range(done, epochs):
                if self._state.stopped:
                    break
                with tensor_cores(self.device):
                    self._run_epoch(after_step)
                # A read waits for the device, so the losses of short epochs are read together.
                if on_epoch or not self._state.step.replays or time.monotonic() - read_at >= READ_SECONDS:
                    self._read_losses()
                    if on_epoch is not None:
                        self.history[-1] |= {name: float(v) for name, v in (on_epoch(self) or {}).items()}
                        self._state.model.train()
                    bar.set_postfix({"epoch": f"{epoch + 1}/{epochs}"} | self.history[-1], refresh=False)
                    read_at = time.monotonic()
                if path and clock.due_after_epoch():
                    self.save(path)

    def _run_epoch(self, after_step: Callable[[], None]) -> None:
        # Processes share the scores and the order of the data, and each draws its own views.
        settings, scorer, taken = self.settings, self._state.scorer, len(self._state.losses)
        epoch = len(self.history) + len(self._unread)
        since_warmup = epoch - round(settings.warmup * settings.epochs)
        if since_warmup < 0 or self._state.scores_subgraphs:
            scorer.scores = None  # more epochs may have made the warm-up longer
        elif (since_warmup % settings.refresh == 0 and not taken) or scorer.is_owed:
            with seeded(self.device, self.seed, "scores", epoch):
                scorer.scores = scorer.score()
        shared = torch.Generator().manual_seed(derive_seed(self.seed, "order", epoch))
        with seeded(self.device, self.seed, "views", epoch, rank()) as seed_step:
            self._state.step.begin_epoch(
                scorer.scores, scorer.score if self._state.scores_subgraphs and since_warmup >= 0 else None
            )
            seed_step(1)
            for step, pick in enumerate(self._state.batches.epoch(shared)):
                if step >= taken:
                    self.embedder.calibrated = False
                    self._state.losses.append(scorer.taint(self._state.step(pick)))
                    after_step()
                seed_step(step + 2)
        self._unread.append(torch.stack(self._state.losses).mean())
        self._state.losses = []

    def _read_losses(self) -> None:
        unread, self._unread = self._unread, []
        for loss in torch.stack(unread).tolist() if unread else []:
            if not math.isfinite(loss):
                raise diverged(f"the loss of epoch {len(self.history) + 1}", self.settings)
            self.history.append({"loss": loss})

    @cached_property
    def _data_digest(self) -> str:
        return data_digest(self.data)

    def _restore(self, stored: Checkpoint) -> None:
        settings = self.settings
        if stored.version == 1:
            old = {
                name: value
                for name, value in version_1_defaults(self.data).items()
                if name not in self._chosen
            }
            settings = replace(settings, **{n: v for n, v in old.items() if getattr(stored.settings, n) == v})
        stored.require_same(settings, self.seed, self.data, self._part_digests)
        # The stored features are those that the weights have learnt from, however they would be fitted now.
        was, now = (digest([i.features, i.column_names]) for i in (stored.inputs, self.embedder.inputs))
        if settings != self.settings or was != now:
            self._state = State(self.data, settings, self.seed, self.device, self._own, stored.inputs)
        self._state.restore(stored)
