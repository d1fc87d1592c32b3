"""One update of the parameters."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from .config.settings import Settings
from .data.batches import StepBatch
from .data.graph import View
from .distributed import world_size
from .encoders.base import Encoder
from .objectives import Objective
from .precision import autocast
from .views.draw import draw_views


class Model(nn.Module):
    """Everything that has parameters, as the one module that `DistributedDataParallel` wraps."""

    def __init__(self, encoder: Encoder, objective: Objective) -> None:
        super().__init__()
        self.encoder, self.objective = encoder, objective

    def forward(self, view1: View, view2: View, batch: StepBatch) -> Tensor:
        return self.objective(self.encoder, view1, view2, batch)


class Step:
    """Draws two views, and takes one step of Adam on their loss."""

    def __init__(self, model: Model, settings: Settings, device: torch.device) -> None:
        self.model, self.settings, self.device = model, settings, device
        self.optimizer = torch.optim.Adam(
            [parameter for parameter in model.parameters() if parameter.requires_grad],
            lr=settings.lr,
            weight_decay=settings.weight_decay,
            fused=True,
            capturable=settings.cuda_graph,
        )
        self.loss: nn.Module = model
        if world_size() > 1:
            self.loss = DistributedDataParallel(model, broadcast_buffers=False, find_unused_parameters=True)

    def __call__(self, batch: StepBatch, scores: Tensor | None) -> Tensor:
        views = [view.compact() for view in draw_views(batch.graph, scores, self.settings)]
        self.optimizer.zero_grad()
        with autocast(self.settings, self.device):
            loss = self.loss(*views, batch)
        loss.backward()
        self.optimizer.step()
        self.model.objective.after_step(self.model.encoder)
        return loss.detach()

    def state(self) -> dict[int, Any]:
        """Adam's moments. Its options follow from the settings, so they are not stored."""
        return self.optimizer.state_dict()["state"]

    def load_state(self, state: dict[int, Any]) -> None:
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})


class GraphedStep(Step):
    """Replays the step as one CUDA graph, which saves the host's time for each kernel.

    The batch must be the same graph each time. Scores and anchors are copied into the captured inputs, and
    the views differ because torch advances its generator at every replay.
    """

    # These build the sparse patterns, Adam's state and the libraries' workspaces, which capture must not.
    EAGER_STEPS = 3

    def __init__(self, model: Model, settings: Settings, device: torch.device) -> None:
        super().__init__(model, settings, device)
        self._stream = torch.cuda.Stream(device)
        self._start_over(guided=False)

    def load_state(self, state: dict[int, Any]) -> None:
        super().load_state(state)
        self._start_over(guided=False)  # a captured graph would update the tensors that were just replaced

    def _start_over(self, guided: bool) -> None:
        self._guided, self._eager_steps = guided, 0
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, batch: StepBatch, scores: Tensor | None) -> Tensor:
        if self._guided != (scores is not None):
            self._start_over(guided=scores is not None)
        with torch.cuda.device(self.device):
            if self._eager_steps < self.EAGER_STEPS:
                self._eager_steps += 1
                self._stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self._stream):
                    loss = super().__call__(batch, scores)
                self._stream.synchronize()
                return loss
            if self._graph is None:
                self._inputs = [None if t is None else t.clone() for t in (batch.anchors, scores)]
                self._graph = torch.cuda.CUDAGraph()
                self.optimizer.zero_grad()
                with torch.cuda.graph(self._graph, stream=self._stream):
                    self._loss = super().__call__(batch._replace(anchors=self._inputs[0]), self._inputs[1])
            for captured, current in zip(self._inputs, (batch.anchors, scores), strict=True):
                if captured is not None and current is not None:
                    captured.copy_(current)
            self._graph.replay()
            return self._loss.clone()
