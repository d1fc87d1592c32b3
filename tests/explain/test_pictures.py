import io
import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from explain_samples import explainer, ring
from matplotlib.collections import LineCollection, PathCollection
from torch_geometric.data import Batch
from torch_geometric.explain import DummyExplainer, Explanation, GNNExplainer
from torch_geometric.nn import GCN
from torch_geometric.utils import from_networkx, from_smiles

from engage_ops.cli import main
from engage_ops.explain import ClassActivation, LinearProbe, SAMExplainer, SubgraphX, pictures
from engage_ops.explain.drawing.panel import COLOURS, SIGNED_COLOURS
from engage_ops.explain.view_pictures import draw_run
from engage_ops.train import Trainer


def drawn(axes, kind):
    return [collection for collection in axes.collections if isinstance(collection, kind)]


def test_colours_are_the_scores_and_the_views_split_the_edges():
    trainer = Trainer([ring(9), ring(12)], epochs=0, lambda_e=float("inf"), device="cpu")
    graph, view1, view2 = draw_run(trainer, [1]).axes[:3]
    (nodes,) = drawn(graph, PathCollection)
    scores = trainer.current_scores()[9:].numpy()
    np.testing.assert_allclose(nodes.get_facecolor(), COLOURS(scores / scores.max()), atol=0.01)
    solid = [
        lines
        for view in (view1, view2)
        for lines in drawn(view, LineCollection)
        if lines.get_linestyle()[0][1] is None
    ]
    assert sum(len(lines.get_segments()) for lines in solid) == 12


@pytest.mark.parametrize("guide", ["sam", "random"])
def test_a_hubs_surroundings_are_cut_to_what_can_be_seen(guide, monkeypatch):
    monkeypatch.setattr("engage_ops.explain.drawing.subjects.MAX_NODES", 25)
    trainer = Trainer(from_networkx(nx.star_graph(80)), epochs=0, guide=guide, device="cpu")
    state = torch.get_rng_state()
    (nodes,) = drawn(draw_run(trainer, [70]).axes[0], PathCollection)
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


CLASSES = "multiclass_classification"


@pytest.mark.parametrize(
    "algorithm", [ClassActivation(), SubgraphX(2, 1, 2), GNNExplainer(2), DummyExplainer()]
)
def test_any_explanation_of_graphs(algorithm):
    batch = Batch.from_data_list([ring(nodes) for nodes in (4, 5, 6)])
    explain = explainer(LinearProbe(GCN(5, 8, 2), batch), algorithm, "graph", CLASSES)
    explanation = explain(batch.x, batch.edge_index, batch=batch.batch, index=-1)
    axes, _ = pictures.draw_explanation(explanation, names="abcde").axes
    assert axes.get_title() == "graph 2"
    assert [text.get_text() for text in axes.texts] == ["abcde"[i] for i in batch.x[9:].argmax(dim=1)]
    if "contribution" in explanation:
        values = explanation.contribution[9:]
        expected = SIGNED_COLOURS((0.5 + values / values.abs().max() / 2).numpy())
    else:
        expected = COLOURS((explanation.node_mask[9:, 0] / explanation.node_mask[9:].max()).numpy())
    np.testing.assert_allclose(drawn(axes, PathCollection)[0].get_facecolor(), expected, atol=0.02)
    with pytest.raises(ValueError, match="no graph 3: the data has graphs 0 to 2"):
        pictures.draw_explanation(explanation, [3])


@pytest.mark.parametrize("algorithm", [SAMExplainer(), GNNExplainer(2)])
def test_a_node_is_drawn_with_its_reach(algorithm):
    data = ring(40)
    explanation = explainer(GCN(5, 32, 3), algorithm, "node")(data.x, data.edge_index, index=20)
    (nodes,) = drawn(pictures.draw_explanation(explanation).axes[0], PathCollection)
    assert (len(nodes.get_offsets()), nodes.get_sizes().argmax()) == (7, 3)


def test_words_and_titles_stay_text():
    words = ["$", r"$\frac$", "a_b"]
    explanation = Explanation(node_mask=torch.rand(3, 1), edge_index=ring(3).edge_index)
    for options in ({"words": [words]}, {"names": words}):
        explanation.x = torch.eye(3)
        figure = pictures.draw_explanation(explanation, titles=[r"$\x$"], **options)
        assert [text.get_text() for text in figure.axes[0].texts] == words
        figure.savefig(io.BytesIO(), format="svg")
    with pytest.raises(ValueError, match="3 nodes, but 2 words"):
        pictures.draw_explanation(explanation, words=[words[:2]])


@pytest.mark.parametrize("with_hydrogen", [False, True])
def test_the_important_atom_is_red_in_a_molecule(with_hydrogen):
    pytest.importorskip("rdkit")

    def red_place(atom):
        molecule = from_smiles("OCCCCCl", with_hydrogen)
        molecule.node_mask = torch.eye(molecule.num_nodes)[:, [atom]]
        figure = pictures.draw_explanation(Explanation(**molecule.to_dict()), smiles=["OCCCCCl"])
        pixels = figure.axes[0].images[0].get_array()[..., :3]
        return np.argwhere(np.abs(pixels - COLOURS(1.0)[:3]).max(axis=2) < 0.02).mean(axis=0)

    first, second, last = map(red_place, (0, 1, 5))
    assert 50 < np.linalg.norm(first - second) < np.linalg.norm(first - last) / 2
    other = Explanation(**from_smiles("CC(C)C").to_dict(), node_mask=torch.ones(4, 1))
    with pytest.raises(ValueError, match="not the atoms and bonds of 'CCCC'"):
        pictures.draw_explanation(other, smiles=["CCCC"])
