"""The benchmarks run, on tiny inputs, and the plain trainer does the same job as ours."""

import sys
from collections import Counter
from importlib import import_module

import pytest
import torch
from torch._dynamo.testing import CompileCounter

from benchmarks import busy, cases, command, compare, datasets, inputs, ivf, measure, methods, results, tables
from benchmarks.plain_trainer import PlainTrainer
from engage_ops.train import Trainer

CPU = torch.device("cpu")


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a benchmark without data sets, and gives what it stored."""
    monkeypatch.delenv("ENGAGE_DATA", raising=False)
    monkeypatch.setattr(measure, "copy_bandwidth", lambda _: 1e10)

    def run(module, arguments):
        monkeypatch.setattr(sys, "argv", [module, *arguments.split(), "--device=cpu", f"--out={tmp_path}"])
        import_module(module).main()
        return results.Stored(tmp_path)

    return run


@pytest.mark.slow
def test_operators(run):
    stored = run("benchmarks.__main__", "--inputs cora-size molecule --ops select_edges knn --seconds 0")
    rows = stored.newest("operators").rows
    assert {"engage", "eager", "dropout_edge"} <= {row["contender"] for row in rows}
    assert [row.get("recall") for row in rows if row["contender"] == "engage"] == [None, 1.0]
    assert "| `knn` | molecule |" in tables.untuned(stored)


@pytest.mark.parametrize(("mode", "table"), [("shipped", tables.shipped_step), ("paper", tables.paper_step)])
def test_step(run, mode, table):
    text = table(
        run("benchmarks.step", f"--mode {mode} --inputs PROTEINS --first 6 --peers eager --seconds 0")
    )
    assert "| random, of PROTEINS's size, first 6 |" in text
    assert ("peak MB" in text) == (mode == "paper")


@pytest.mark.slow
def test_fit(run):
    text = tables.whole_run(run("benchmarks.fit", "--inputs 100-graphs molecule --peers eager --seconds 0"))
    assert "| 100-graphs |" in text and "| molecule |" in text and "Settings: the defaults" in text


@pytest.mark.slow
def test_the_other_benchmarks(run):
    assert "on 30 tiny graphs" in command.table(run("benchmarks.command", "--starts 0 --graphs 30"))
    assert "| DGI, InfoGraph |" in methods.table(run("benchmarks.methods", "--inputs Cora --methods DGI"))
    pytest.importorskip("faiss")
    assert "| 3,000 |" in ivf.table(run("benchmarks.ivf", "--rows 3000"))


@pytest.mark.slow
def test_beside_a_busy_process(run, monkeypatch):
    monkeypatch.setattr(busy, "CHOSEN", [("knn", "128x128")])
    for policy in ("", "PASSIVE"):
        monkeypatch.setenv("OMP_WAIT_POLICY", policy)
        stored = run("benchmarks.busy", "--seconds 0")
    assert busy.table(stored).splitlines()[-1].count("x)") == 3


@pytest.mark.parametrize("name", ["molecule", "int32", "sliced", "float16"])
def test_the_contenders_for_aggregate_agree(name):
    calls = cases.aggregate(inputs.load(name, None, CPU)).calls
    for peer in calls.keys() - {"compile"}:
        torch.testing.assert_close(calls[peer](), calls["engage"](), atol=1e-4, rtol=1e-2)


def test_a_failed_case_does_not_stop_the_others_and_the_deadline_does():
    done = []
    with pytest.raises(SystemExit, match=r"Failed: \[0\]"):
        compare.for_each([1, 0, 2], lambda case: done.append(1 / case), minutes=1)
    compare.for_each([4, 5], done.append, minutes=0)
    assert done == [1, 0.5, 4]


@pytest.mark.parametrize("name", ["Cora", "MUTAG", "IMDB-BINARY"])
def test_a_stand_in_has_the_size_of_its_data_set(name, tmp_path):
    label, graphs = datasets.load(name, tmp_path)
    shape = datasets.REAL[name]
    assert label.startswith("random") and not any(tmp_path.iterdir())
    assert (len(graphs), graphs[0].num_features) == (shape.graphs, shape.features)
    assert sum(graph.num_nodes for graph in graphs) == pytest.approx(shape.nodes, rel=0.02)
    assert 0.7 * shape.edges < sum(graph.num_edges for graph in graphs) <= shape.edges


@pytest.mark.parametrize(
    ("name", "chosen"),
    [
        ("100-nodes", {"activation": "prelu"}),
        ("100-nodes", {"hops": 1, "widths": (16, 8)}),
        *(("100-graphs", {"readout": readout}) for readout in ("sum", "mean", "mean-size", "asinh")),
        ("IMDB-BINARY", {}),
    ],
)
def test_the_plain_trainer_has_our_model(name, chosen):
    _, graphs = datasets.load(name, None, first=20)
    ours = Trainer(graphs, device="cpu", **chosen)
    plain = PlainTrainer(graphs, ours.settings, CPU)
    expected = ours.embed()
    states = [*plain.convs.state_dict().values(), *plain.after.state_dict().values()]
    for theirs, own in zip(states, ours.encoder.state_dict().values(), strict=True):
        theirs.copy_(own)
    torch.testing.assert_close(plain.eval().embed(), expected, atol=2e-3, rtol=1e-3)


def test_the_plain_trainer_refuses_a_race_that_is_not_like_for_like():
    _, graphs = datasets.load("100-nodes", None)
    with pytest.raises(ValueError, match="not do the same work"):
        PlainTrainer(graphs, Trainer(graphs, guide="random").settings, CPU)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["100-graphs", "100-nodes"])
def test_the_compiled_peer_neither_breaks_its_graphs_nor_compiles_for_new_views(name, monkeypatch):
    counter, compile_, counts = CompileCounter(), torch.compile, Counter()
    monkeypatch.setattr(torch, "compile", lambda call: compile_(call, backend=counter, fullgraph=True))
    torch.compiler.reset()
    _, graphs = datasets.load(name, None)
    plain = PlainTrainer(graphs, Trainer(graphs, batch_size=32, warmup=0, refresh=2).settings, CPU, True)
    for epoch in range(5):
        assert plain.epoch(epoch).isfinite()
        counts[counter.frame_count] += 1
    assert len(counts) == 1 and 0 not in counts
