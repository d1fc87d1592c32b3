"""The trainer on a GPU."""

import pytest
import torch
from torch.testing import assert_close
from train_samples import SMALL, communities, molecules

from engage_ops.train import Trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

ON_GPU = SMALL | {"device": "cuda", "epochs": 40, "lr": 0.01, "lambda_e": -1, "lambda_f": -1}


def sample(encoder):
    return molecules() if encoder == "gin" else communities()


@pytest.mark.parametrize("encoder", ["gcn", "gat", "gin"])
@pytest.mark.parametrize(
    "options",
    [{}, {"batch_size": 12}, {"precision": "bfloat16"}, {"cuda_graph": True, "objective": "simsiam"}],
)
def test_a_gpu_run_learns_and_loads_on_the_cpu(encoder, options, tmp_path):
    path = tmp_path / "run.pt"
    trainer = Trainer(sample(encoder), encoder=encoder, **ON_GPU | options).fit(path, progress=False)
    assert trainer.history[-1]["loss"] < trainer.history[0]["loss"]
    assert_close(
        Trainer.load(path, sample(encoder), device="cpu").embed(), trainer.embed(), atol=0.1, rtol=0.05
    )


@pytest.mark.parametrize("encoder", ["gcn", "gat", "gin"])
def test_a_cuda_graph_follows_the_eager_steps(encoder):
    options = ON_GPU | {"encoder": encoder, "guide": "random", "epochs": 8, "lr": 1e-4}
    eager, graphed = (
        [
            entry["loss"]
            for entry in Trainer(sample(encoder), cuda_graph=on, **options).fit(progress=False).history
        ]
        for on in (False, True)
    )
    assert graphed == pytest.approx(eager, rel=1e-3)


def test_a_sampled_graph_stays_on_the_host():
    trainer = Trainer(communities(), fanout=(3, 2), batch_size=60, **ON_GPU).fit(progress=False)
    assert not trainer.graph.x.is_cuda and trainer.embed().isfinite().all()
