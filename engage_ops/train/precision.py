"""The precision of dense products. Torch's global choices are always put back as they were found."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch

from .config.settings import Settings

# Torch has one switch for each back end, and an older one for all. Code that reads the older one fails when
# they disagree, so they are set together.
_SWITCHES = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)  # type: ignore[attr-defined]


def autocast(settings: Settings, device: torch.device) -> torch.autocast:
    enabled = settings.precision == "bfloat16"
    return torch.autocast(device.type, torch.bfloat16, enabled, cache_enabled=False)  # a capture forbids it


@contextmanager
def tensor_cores(device: torch.device) -> Iterator[None]:
    """Lets float32 products on a GPU use TF32, unless the user has chosen their precision."""
    if device.type != "cuda" or torch.backends.cuda.matmul.fp32_precision != "none":
        yield
        return
    with _restoring_switches():
        torch.backends.cuda.matmul.allow_tf32 = True
        yield


@contextmanager
def true_float32(device: torch.device) -> Iterator[None]:
    """No TF32 and no autocast, so that an embedding does not depend on what else is in its batch."""
    with _restoring_switches(), torch.autocast(device.type, enabled=False):
        torch.set_float32_matmul_precision("highest")
        yield


@contextmanager
def float32_by_default() -> Iterator[None]:
    """For making layers, whose first weights should not depend on the user's default type."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


@contextmanager
def _restoring_switches() -> Iterator[None]:
    each, overall = [switch.fp32_precision for switch in _SWITCHES], "highest"
    with suppress(RuntimeError):  # the user has set only the newer switches
        overall = torch.get_float32_matmul_precision()
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(overall)
        for switch, precision in zip(_SWITCHES, each, strict=True):
            switch.fp32_precision = "none"  # a switch that followed torch.backends' goes on following it
            if switch.fp32_precision != precision:
                switch.fp32_precision = precision
