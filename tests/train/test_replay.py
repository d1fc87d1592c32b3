"""Capture and replay, with a recorder on the CPU in place of CUDA graphs."""

import pytest
import torch
from recorder import CpuGraphs, HostReads, Recording
from replay_cases import CASES, LAYOUTS, losses, trained
from torch.testing import assert_close
from torch_geometric.data import Data
from torch_geometric.nn import GraphSAGE
from train_samples import SMALL, molecules

from benchmarks.launches import Count
from engage_ops.train import Trainer, replay
from engage_ops.train.data import batches, windows
from engage_ops.train.objectives.simclr import SimCLR

MAIN = ["gcn-whole", "gcn-sampled", "gin-batches"]


@pytest.fixture
def replaying(monkeypatch):
    monkeypatch.setitem(replay.RECORDERS, "cpu", CpuGraphs)


@pytest.mark.parametrize("case", [c if c in MAIN else pytest.param(c, marks=pytest.mark.slow) for c in CASES])
def test_replayed_steps_equal_eager_ones(case, replaying):
    eager, replayed = (trained(case, cuda_graph=on) for on in (False, True))
    assert (
        replayed._state.step.replays
        and replayed._state.step._replays._replays
        and not eager._state.step.replays
    )
    assert losses(replayed) == losses(eager)
    assert_close(replayed._state.model.state_dict(), eager._state.model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("case", MAIN)
@pytest.mark.parametrize("stale", ["pick", "scores", "draws"])
def test_a_replay_that_reused_its_captured_input_would_show(case, stale, replaying, monkeypatch):
    expected, update, run = losses(trained(case)), replay._Held.update, Recording.replay

    def skipping_update(held, leaves):
        if hasattr(held.value, "scores") == (stale == "pick"):
            update(held, leaves)

    def without_draws(recording):
        recording.calls = [
            call for call in recording.calls if torch.Tag.nondeterministic_seeded not in call[0].tags
        ]
        run(recording)

    if stale == "draws":
        monkeypatch.setattr(Recording, "replay", without_draws)
    else:
        monkeypatch.setattr(replay._Held, "update", skipping_update)
    if (case, stale) == ("gin-batches", "pick"):  # another epoch's span cuts through graphs
        with pytest.raises(RuntimeError, match="adjacency must be"):
            trained(case)
    else:
        assert losses(trained(case)) != expected


# A draw for each node of a sampled subgraph takes more numbers from the generator when it is padded.
PER_NODE_DRAWS = ("DGI-sampled", "guided-jse-sampled", "LaGraph-sampled", "half-masked-sampled")
PADDED = [case for case in CASES if case.endswith(("batches", "sampled")) and case not in PER_NODE_DRAWS]


@pytest.mark.parametrize("case", PADDED)
def test_padding_changes_nothing(case, monkeypatch):
    # Without updates, rounding cannot grow into a difference.
    options = {"lr": 1e-20, "epochs": 2, "cuda_graph": False}
    exact = trained(case, **options)
    monkeypatch.setitem(replay.RECORDERS, "cpu", CpuGraphs)
    padded = trained(case, **options)
    assert padded._state.batches.padded and not exact._state.batches.padded
    tolerance = 2e-2 if "bfloat16" in case else 1e-4
    assert losses(padded) == pytest.approx(losses(exact), rel=tolerance)
    gradients = [
        [p.grad for p in run._state.model.parameters() if p.requires_grad] for run in (padded, exact)
    ]
    largest = max(gradient.abs().max().item() for gradient in gradients[1])
    assert_close(*gradients, atol=tolerance * largest, rtol=10 * tolerance)


def test_shuffled_rows_take_nothing_from_the_padding(replaying):
    graph = trained("DGI-sampled", epochs=0)._state.batches.first().graph
    rows = graph.view()._replace(x=torch.arange(graph.num_nodes)[:, None]).with_shuffled_rows().x
    assert rows[graph.is_real].flatten().sort().values.tolist() == [*range(int(graph.real_nodes))]


@pytest.mark.parametrize(
    "case", ["gin-batches", "gcn-batches", "gat-batches", "gine-batches", "MVGRL-batches"]
)
def test_batches_with_edges_of_their_own_give_the_same_steps(case, monkeypatch):
    expected = trained(case, lr=1e-20, epochs=2)
    monkeypatch.setattr(type(expected._state.model.objective), "capturable", False)
    actual = trained(case, lr=1e-20, epochs=2)
    assert expected._state.batches.windows and not actual._state.batches.windows
    assert losses(actual) == pytest.approx(losses(expected), rel=1e-4)


class OwnObjective(SimCLR):
    pass


@pytest.mark.parametrize(
    ("case", "changes"),
    [
        ("gcn-whole", {"objective": OwnObjective}),
        ("gcn-whole", {"encoder": GraphSAGE(12, 8, 2)}),
        ("gcn-whole", {"loader": LAYOUTS["whole"][0]}),
        ("gin-batches", {"method": "GraphCL"}),
        ("gcn-sampled", {"method": "GCA"}),
    ],
)
def test_the_rest_runs_eagerly(case, changes, replaying):
    trainer = trained(case, epochs=2, **changes)
    assert not trainer._state.step.replays and not trainer._state.batches.padded and len(trainer.history) == 2


def test_a_run_resumes_to_the_same_bits(replaying, tmp_path):
    whole = trained("gin-batches")
    resumed = Trainer(whole.data, settings=whole.settings, device="cpu")
    for _ in range(4):
        resumed.train_epoch()
    resumed.save(tmp_path / "run.pt")
    resumed.train_epoch()  # its captures update tensors that loading then replaces
    assert losses(resumed.fit(tmp_path / "run.pt", progress=False)) == losses(whole)


def test_batches_of_very_different_sizes(replaying):
    path = torch.stack([torch.arange(1999), torch.arange(1, 2000)])
    empty = Data(torch.empty(0, 5), path[:, :0], y=torch.tensor([0]), num_nodes=0)
    graphs = [*molecules(40), empty, Data(torch.rand(2000, 5), path, y=torch.tensor([0]), num_nodes=2000)]
    eager, replayed = (
        Trainer(graphs, batch_size=6, cuda_graph=on, **SMALL | {"warmup": 0}).fit(progress=False)
        for on in (False, True)
    )
    assert losses(eager) == losses(replayed) and 2 <= len(replayed._state.step._replays._replays) <= 4


@pytest.mark.parametrize("guide", ["sam", "shuffled", "degree", "pagerank"])
@pytest.mark.parametrize("case", MAIN)
def test_an_epoch_that_scores_reads_nothing_but_its_loss(case, guide, replaying, monkeypatch):
    trainer = trained(case, refresh=1, guide=guide)
    # The plan of an epoch is made of host tensors.
    arrange = windows.arrange
    monkeypatch.setattr(batches, "arrange", lambda *given: _on_host(arrange, *given))
    with HostReads(), Count() as count:
        trainer._run_epoch(lambda: None)
    assert count.waits == 0 and len(trainer._unread) == 1


def _on_host(function, *arguments):
    with torch._C.DisableTorchFunction():
        return function(*arguments)
