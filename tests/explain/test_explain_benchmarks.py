import sys

import pytest

from benchmarks import explain, explain_data, explain_guide, explain_speed, explain_tables
from benchmarks.results import Stored


def test_planted_motifs_have_fixed_types_only_if_asked():
    for typed, patterns in ((True, range(1, 2)), (False, range(200, 251))):
        graphs = explain_data.planted(0, typed)
        houses = graphs.x[(graphs.oracle == 1) & (graphs.y[graphs.batch] == 0)].argmax(dim=1).view(250, 5)
        assert len(houses.unique(dim=0)) in patterns


@pytest.mark.slow
def test_the_benchmarks_fill_their_tables(tmp_path, monkeypatch):
    def run(module, *arguments):
        monkeypatch.setattr(sys, "argv", ["", "--device", "cpu", "--out", str(tmp_path), *arguments])
        module.main()
        return Stored(tmp_path)

    stored = run(explain, "--datasets", "motifs", "--seeds", "100", "--graphs", "6")
    auc = {row.get("explainer"): row.get("auc") for row in stored.newest("explain").rows}
    assert auc["ClassActivation"] > 0.7 > auc["SAM"]
    assert f"| ClassActivation | {auc['ClassActivation']:.2f} (" in explain_tables.comparison(stored)
    assert len(explain_tables.plot(stored).axes[0].lines) == len(auc) - 1
    assert "(1x) |" in explain_tables.speed(run(explain_speed, "--datasets", "motifs", "--graphs", "1"))

    few = explain_data.planted(0, typed=True)[:120]
    monkeypatch.setitem(explain_guide.DATASETS, "typed motifs", lambda *_: explain.Batch.from_data_list(few))
    table = explain_tables.guides(run(explain_guide, "--datasets", "typed motifs", "--seeds", "100"))
    assert "| ClassGuide, shuffled | " in table
