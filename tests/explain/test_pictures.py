import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from explain_samples import ring
from matplotlib.collections import LineCollection, PathCollection
from torch_geometric.utils import from_networkx

from engage_ops.cli import main
from engage_ops.explain import pictures
from engage_ops.train import Trainer


def drawn(axes, kind):
    return [collection for collection in axes.collections if isinstance(collection, kind)]


def test_colours_are_the_scores_and_the_views_split_the_edges():
    trainer = Trainer([ring(9), ring(12)], epochs=0, lambda_e=float("inf"), device="cpu")
    graph, view1, view2 = pictures.draw_explanations(trainer, [1]).axes[:3]
    (nodes,) = drawn(graph, PathCollection)
    scores = trainer.current_scores()[9:].numpy()
    np.testing.assert_allclose(nodes.get_facecolor(), pictures.COLOURS(scores / scores.max()), atol=0.01)
    solid = [
        lines
        for view in (view1, view2)
        for lines in drawn(view, LineCollection)
        if lines.get_linestyle()[0][1] is None
    ]
    assert sum(len(lines.get_segments()) for lines in solid) == 12


@pytest.mark.parametrize("guide", ["sam", "random"])
def test_a_hubs_surroundings_are_cut_to_what_can_be_seen(guide, monkeypatch):
    monkeypatch.setattr(pictures, "MAX_NODES", 25)
    trainer = Trainer(from_networkx(nx.star_graph(80)), epochs=0, guide=guide, device="cpu")
    state = torch.get_rng_state()
    (nodes,) = drawn(pictures.draw_explanations(trainer, [70]).axes[0], PathCollection)
    assert len(nodes.get_offsets()) == 25
    assert torch.get_rng_state().equal(state)


def test_commands(tmp_path, capsys):
    root = shutil.copytree(Path(__file__).parents[1] / "train/format_v1/root", tmp_path / "root")

    def engage(*arguments):
        status = main([*map(str, arguments), "--root", str(root)])
        return status, "".join(capsys.readouterr())

    run, picture = tmp_path / "run", tmp_path / "new" / "picture.png"
    assert engage("train", "--dataset", "Tiny", "--epochs", 1, "--out", run)[0] == 0
    assert engage("explain", run, "--graphs", 0, 23, "--out", picture) == (0, f"Wrote {picture}\n")
    assert picture.read_bytes().startswith(b"\x89PNG")
    assert "exists; add --overwrite" in engage("explain", run, "--out", picture)[1]
    assert (
        "no graph 24: the data has graphs 0 to 23"
        in engage("explain", run, "--graphs", 24, "--out", picture, "--overwrite")[1]
    )
    assert "must end in .png" in engage("explain", run, "--out", tmp_path / "picture")[1]
    assert "results.json" in engage("explain", tmp_path, "--out", tmp_path / "other.png")[1]

    status, output = engage("sparsity", "--datasets", "Tiny", "--epochs", 2, "--out", tmp_path / "curves.svg")
    assert status == 0
    assert "Tiny, lambda -2: sparsity goes from 0." in output
    assert "<svg" in (tmp_path / "curves.svg").read_text()
