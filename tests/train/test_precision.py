"""Torch's switches for the precision of products. They can be set without a GPU."""

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import GraphSAGE
from train_samples import SMALL, molecules

from engage_ops.train import Trainer
from engage_ops.train.precision import tensor_cores, true_float32

GPU, CUDA, CPU = torch.device("cuda", 0), torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
CHOICES = {
    "none": lambda: None,
    "highest": lambda: torch.set_float32_matmul_precision("highest"),
    "medium": lambda: torch.set_float32_matmul_precision("medium"),
    "allow_tf32": lambda: setattr(CUDA, "allow_tf32", True),
    "ieee": lambda: setattr(CUDA, "fp32_precision", "ieee"),
    "tf32": lambda: setattr(CUDA, "fp32_precision", "tf32"),
    "everywhere": lambda: setattr(torch.backends, "fp32_precision", "tf32"),
}


@pytest.fixture(autouse=True)
def untouched():
    def reset():
        torch.set_float32_matmul_precision("highest")
        torch.backends.fp32_precision = CUDA.fp32_precision = CPU.fp32_precision = "none"

    reset()
    yield
    reset()


def switches():
    try:
        overall = torch.get_float32_matmul_precision()
    except RuntimeError:
        overall = "mixed"
    return overall, CUDA.fp32_precision, CPU.fp32_precision


@pytest.mark.parametrize("choice", CHOICES)
def test_the_users_choice_is_honoured_and_restored(choice):
    CHOICES[choice]()
    before = switches()
    with tensor_cores(GPU):
        training = switches()
        with true_float32(torch.device("cpu")):
            assert switches() == ("highest", "ieee", "ieee")
        assert switches() == training == (("high", "tf32", "none") if choice == "none" else before)
    assert switches() == before


def test_embeddings_and_batch_norm_statistics_are_true_float32(device):
    encoder, seen = GraphSAGE(5, 64, 2, norm="batch_norm"), set()
    trainer = Trainer(molecules(), encoder=encoder, **SMALL | {"device": device})
    trainer.train_epoch()
    encoder.register_forward_pre_hook(lambda *_: seen.add((*switches(), torch.is_autocast_enabled(device))))
    torch.set_float32_matmul_precision("medium")
    with torch.autocast(device):
        z = trainer.embed()
    assert seen == {("highest", "ieee", "ieee", False)}
    assert_close(trainer.embed(molecules()[3]), z[3:4], atol=1e-4, rtol=1e-5)
