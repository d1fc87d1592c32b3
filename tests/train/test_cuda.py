"""The trainer on a GPU."""

import pytest
import torch
from replay_cases import CASES, losses, trained
from torch.testing import assert_close
from torch_geometric.data import Data
from train_samples import SMALL, communities, molecules

from engage_ops.train import Trainer
from engage_ops.train.data import devices
from engage_ops.train.precision import tensor_cores

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

ON_GPU = SMALL | {"device": "cuda", "epochs": 40, "lr": 0.01, "lambda_e": -1, "lambda_f": -1}


def sample(encoder):
    return molecules() if encoder == "gin" else communities()


@pytest.mark.parametrize("encoder", ["gcn", "gat", "gin"])
@pytest.mark.parametrize(
    "options",
    [{}, {"batch_size": 12}, {"precision": "bfloat16"}, {"objective": "simsiam"}],
)
def test_a_gpu_run_learns_and_loads_on_the_cpu(encoder, options, tmp_path):
    path = tmp_path / "run.pt"
    trainer = Trainer(sample(encoder), encoder=encoder, **ON_GPU | options).fit(path, progress=False)
    assert trainer.history[-1]["loss"] < trainer.history[0]["loss"]
    assert_close(
        Trainer.load(path, sample(encoder), device="cpu").embed(), trainer.embed(), atol=0.1, rtol=0.05
    )


@pytest.mark.parametrize("case", CASES)
def test_replayed_steps_follow_eager_ones_and_repeat_their_bits(case):
    eager, replayed, again = (trained(case, device="cuda", cuda_graph=on) for on in (False, True, True))
    assert replayed._state.step.replays and not eager._state.step.replays
    assert losses(replayed) == pytest.approx(losses(eager), rel=1e-3, abs=1e-4)
    assert losses(again) == losses(replayed) and torch.equal(again.embed(), replayed.embed())


@pytest.mark.parametrize("case", ["gcn-whole", "gin-batches", "gcn-sampled"])
def test_an_epoch_waits_for_the_device_once(case, request):
    trainer = trained(case, device="cuda", refresh=1)
    request.addfinalizer(lambda: torch.cuda.set_sync_debug_mode("default"))
    torch.cuda.set_sync_debug_mode("error")
    with tensor_cores(trainer.device):
        trainer._run_epoch(lambda: None)  # all but the read of the loss


@pytest.mark.filterwarnings("error:.*parse")
@pytest.mark.parametrize(
    ("data", "method"),
    [
        (Data(torch.eye(2), torch.tensor([[0, 0, 0, 1, 1], [1, 1, 1, 0, 0]])), None),
        (molecules()[-1], "MVGRL"),
    ],
)
def test_repeated_entries_train_without_a_warning(data, method):
    assert Trainer(data, method=method, **ON_GPU).fit(progress=False).embed().isfinite().all()


@pytest.mark.parametrize("case", ["gcn-sampled", "gin-batches"])
def test_data_that_does_not_fit_stays_on_the_host(case, monkeypatch):
    assert trained(case, device="cuda").graph.x.is_cuda
    monkeypatch.setattr(devices, "WORKING_COPIES", 2**40)
    trainer = trained(case, device="cuda")
    assert not trainer.graph.x.is_cuda and trainer.embed().isfinite().all()
    assert trainer._state.step.replays == (case == "gcn-sampled")
