"""Running a user's model: in evaluation mode, with nodes masked or scaled, and with a look inside."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.nn import MessagePassing

from engage_ops.graphs import degree_features
from engage_ops.model_arguments import unwrapped


@contextmanager
def evaluating(model: nn.Module, gradients: bool = False) -> Iterator[None]:
    """Evaluation mode, without what `cached=True` layers remember of another input. All is put back."""
    with ExitStack() as restore, torch.set_grad_enabled(gradients):
        for part in model.modules():
            changes: dict[str, Any] = {"training": False}
            if getattr(part, "cached", False) is True:
                changes |= {name: None for name in vars(part) if name.startswith("_cached_")}
                changes["cached"] = False
            for name, value in changes.items():
                restore.callback(setattr, part, name, getattr(part, name))
                setattr(part, name, value)
        yield


@contextmanager
def hooked(layers: Iterable[nn.Module], change: Callable[[Any], Any]) -> Iterator[None]:
    """Passes each output of those layers to `change`, whose result replaces it unless it is None."""
    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(lambda _, __, output: change(output)))
        yield


def named_layers(model: nn.Module, names: Iterable[str]) -> list[nn.Module]:
    layers = dict(unwrapped(model).named_modules())
    for name in names:
        if name not in layers:
            raise ValueError(f"the model has no layer '{name}'; it has {', '.join(filter(None, layers))}")
    return [layers[name] for name in names]


def layer_output(
    model: nn.Module, name: str, x: Tensor | None, edge_index: Tensor, kwargs: Mapping[str, Any]
) -> Any:
    """What the layer of that name, or with "" the model, returns last."""
    outputs: list[Any] = [None]

    def keep(output: Any) -> None:
        # A copy, since an activation that follows may work in place.
        outputs[0] = output.clone() if isinstance(output, Tensor) and name else output

    with hooked(named_layers(model, [name]), keep), evaluating(model):
        unwrapped(model)(x, edge_index, **kwargs)
    return outputs[0]


def is_per_node(value: Any, nodes: int) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point() and value.dim() > 1 and len(value) == nodes


def scaled(values: Tensor, factors: Tensor) -> Tensor:
    """Each row times its factor. Marks as factors zero the other rows, and integers stay integers."""
    return values * factors.to(values.dtype).view(-1, *[1] * (values.dim() - 1))


def call_scaled(
    model: nn.Module, factors: Tensor, x: Tensor, edge_index: Tensor, kwargs: Mapping[str, Any]
) -> Any:
    """The output with each node's features times its factor.

    Integers are scaled once the model has made vectors of them: where they enter message passing.
    """
    if x.is_floating_point():
        return model(scaled(x, factors), edge_index, **kwargs)
    first: list[Tensor] = []

    def scale(value: Any) -> Any:
        if not first and is_per_node(value, len(x)):
            first.append(value)
        return scaled(value, factors) if first and value is first[0] else value

    def scale_inputs(layer: nn.Module, inputs: tuple, named: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
        return tuple(map(scale, inputs)), {name: scale(value) for name, value in named.items()}

    with ExitStack() as hooks:
        for layer in message_passing_layers(model):
            hooks.enter_context(layer.register_forward_pre_hook(scale_inputs, with_kwargs=True))
        return model(x, edge_index, **kwargs)


def message_passing_layers(model: nn.Module) -> list[MessagePassing]:
    return [part for part in model.modules() if isinstance(part, MessagePassing)]


def features(model: nn.Module, data: Data) -> Tensor | None:
    """`data.x`. Without it, the one-hot degrees that the trainer makes, if the model says how many."""
    if data.x is not None and data.x.numel():
        return data.x
    width = getattr(model, "num_features", getattr(model, "in_channels", 0))
    return degree_features(data.edge_index, data.num_nodes, width - 1) if width > 0 else None


def device_of(model: nn.Module) -> torch.device:
    return next((tensor.device for tensor in (*model.parameters(), *model.buffers())), torch.device("cpu"))
