"""`engage explain --explainer` on a user's files."""

from pathlib import Path

import pytest

from engage_ops.cli import main, predictions

pytest.importorskip("pandas")
SMALL = ["--epochs", "1", "--widths", "16", "--head-width", "8"]


@pytest.fixture
def engage(tmp_path, monkeypatch, capsys):
    """Runs a command. Gives what it printed, and the explanations and options of what it drew."""
    monkeypatch.chdir(tmp_path)
    drawn, draw = {}, predictions.draw_explanation

    def record(explanations, **options):
        drawn.update(options, explanations=explanations)
        return draw(explanations, **options)

    monkeypatch.setattr(predictions, "draw_explanation", record)

    def run(*words):
        out = ["--out", "picture.png", "--overwrite"] if words[0] == "explain" else ["--out", "run", *SMALL]
        main([*words, *out, "--device", "cpu"])
        return "".join(capsys.readouterr()), drawn

    return run


@pytest.mark.slow
def test_molecules(engage):
    pytest.importorskip("rdkit")
    rows = [
        f"{'C' * (3 + n // 2)}{'Cl' if n % 2 else 'O'},{'toxic' if n % 2 else 'safe'},{n / 7}"
        for n in range(24)
    ]
    Path("known.csv").write_text("\n".join(["smiles,effect,size", "CCN,,", *rows]))
    Path("new.csv").write_text("smiles\nOCCCCC\nClCCCCCC\n")
    engage("train", "--molecules", "known.csv", "--label", "effect")

    output, drawn = engage(
        "explain", "run", "--molecules", "new.csv", "--graphs", "1", "--explainer", "class-activation"
    )
    assert "on 24 labels" in output
    assert drawn["smiles"] == ["ClCCCCCC"]
    assert drawn["titles"][0].startswith("ClCCCCCC\nclass toxic: ")
    toxic = drawn["explanations"][0].contribution
    assert toxic.argmax() in (0, 1)  # the chlorine, or the carbon that sees it
    assert Path("picture.png").read_bytes().startswith(b"\x89PNG")
    again = ["explain", "run", "--molecules", "new.csv", "--graphs", "1", "--explainer", "class-activation"]
    assert engage(*again, "--class", "safe")[1]["explanations"][0].contribution.allclose(-toxic)
    assert "no class 'x': the classes are safe, toxic" in engage(*again, "--class", "x")[0]

    _, drawn = engage(
        "explain", "run", "--molecules", "known.csv", "--label", "size", "--explainer", "subgraphx"
    )
    assert "\npredicted: " in drawn["titles"][0]
    assert all(0 < explanation.node_mask.sum() <= 5 for explanation in drawn["explanations"])


@pytest.mark.slow
def test_nodes(engage, monkeypatch):
    Path("edges.csv").write_text("\n".join(["a,b", *(f"n{n},n{(n + 1) % 60}" for n in range(60))]))
    rows = [f"n{n},{n // 30},{'ab'[n // 30]},{'ab'[n % 2]},{'train' if n % 3 else 'test'}" for n in range(60)]
    Path("nodes.csv").write_text("\n".join(["id,f,kind,other,part", *rows]))
    tables, ask = (
        ["--edges", "edges.csv", "--nodes", "nodes.csv"],
        ["--ids", "n40", "--explainer", "subgraphx"],
    )
    engage("train", *tables, "--features", "f")
    assert "needs labels" in engage("explain", "run", *ask)[0]
    assert "with one --label" in engage("explain", "run", *tables, "--label", "kind", "other", *ask)[0]
    assert "--class needs --explainer" in engage("explain", "run", "--class", "a")[0]

    labelled = ["explain", "run", *tables, "--label", "kind", "--split", "part", *ask]
    output, drawn = engage(*labelled)
    assert "on 40 labels" in output
    assert drawn["titles"][0].startswith("n40\nclass b: ")
    assert drawn["explanations"][0].reach.nonzero()[:, 0].tolist() == [38, 39, 40, 41, 42]
    monkeypatch.setattr(predictions, "SUBGRAPHX_NODES", 4)
    assert "n40 depends on 5 nodes" in engage(*labelled)[0]
