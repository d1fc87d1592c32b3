"""Two gloo processes under `torchrun`, on the loopback interface."""

import json
import os
import socket
import subprocess
import sys

import distributed_worker
import pytest
import torch
from torch.testing import assert_close


@pytest.mark.slow
def test_two_processes_train_like_one(tmp_path, tiny_root):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    address = ["--master-addr=127.0.0.1", f"--master-port={port}"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [*torchrun, *address, distributed_worker.__file__, tmp_path, tiny_root]
    subprocess.run(command, env=os.environ | loopback, check=True, timeout=300)

    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in range(2))
    for case in distributed_worker.CASES:
        alone = distributed_worker.gradients(case)
        largest = max(gradient.abs().max().item() for gradient in alone)
        assert largest > 1e-3
        # CCA-SSG's gradients reach 20, and those that cancel to 0 keep rounding noise in proportion.
        atol = 1e-5 * (largest if "cca-ssg" in case else 1)
        assert_close(first["gradients"][case], alone, atol=atol, rtol=1e-3)
        assert_close(first["gradients"][case], second["gradients"][case], atol=0, rtol=0)
    assert (first["edges"] != second["edges"]).any(dim=1).all()  # in the warm-up and after it
    assert_close(first["sampled"], second["sampled"])
    assert_close(first["batched"], second["batched"])
    runs = json.loads((tmp_path / "run/results.json").read_text())["runs"]
    assert [run["environment"]["processes"] for run in runs] == [2, 2]
