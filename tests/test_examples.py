"""The examples, the demo and the benchmark command, run as users run them."""

import json
import re
import subprocess
import sys

from native_build import ROOT


def run(*arguments):
    return subprocess.check_output([sys.executable, *arguments], cwd=ROOT, text=True)


def percent(label, output):
    return float(re.search(rf"\b{label}: ([\d.]+)%", output)[1])


def test_cora_reaches_82_percent(data_root):
    output = run("examples/node_level.py", "--root", data_root)
    assert percent("trained", output) >= 82 > percent("untrained", output)


def test_mutag_beats_the_majority_class_clearly(data_root):
    assert percent("trained", run("examples/graph_level.py", "--root", data_root)) > 80


def test_demo():
    output = run("-m", "examples.demo")
    assert percent("labels", output) > 93
    assert re.search(r"whole step .* [\d.]+x", output)


def test_benchmark_command(tmp_path):
    run("-m", "benchmarks", "--inputs", "cora-size", "--ops", "select_edges", "knn", "--out", tmp_path)
    rows = json.loads((tmp_path / "results.json").read_text())["rows"]
    assert {"engage", "eager", "dropout_edge"} <= {row["contender"] for row in rows}
    assert [row["recall"] for row in rows if row["contender"] == "engage"] == [None, 1.0]
    assert "| cora-size |" in (tmp_path / "results.md").read_text()
    assert (tmp_path / "results.png").read_bytes().startswith(b"\x89PNG")
