"""Tables say what the rows say, and the published files of every release open."""

import pytest

from benchmarks import gpu_report, plot, results, tables

GPU = {"device": "cuda", "hardware": "G", "torch": "2.11"}


def stored_with(folder, benchmark, key, rows, release="9.0"):
    header = {"format": results.FORMAT, "format_version": 1, "release": release, "machine": GPU}
    results.write(folder / f"{release}.json", header | {"runs": [results.run_of(benchmark, rows, key)]})
    return results.Stored(folder)


def knn_rows(name, times):
    return [{"op": "knn", "input": name, "contender": who, "seconds": s} for who, s in times.items()]


def test_the_best_peer_is_the_fastest_on_each_input_and_replays_meet_replays(tmp_path):
    rows = knn_rows("a", {"engage": 2, "eager": 6, "faiss": 1, "engage replayed": 1, "eager replayed": 4})
    rows += knn_rows("b", {"engage": 1, "eager": 5, "faiss": 20})
    text = tables.operators(stored_with(tmp_path, "operators", ["op", "input"], rows))
    assert "| `knn` |  |  | 3.0x to 5.0x | 0.5x to 5.0x | 4.0x |" in text.replace(" <sup>1</sup>", "")
    assert "Release 9.0 on G, torch 2.11" in text


def test_a_training_table_gives_the_compile_time_apart(tmp_path):
    case = {"mode": "shipped", "precision": "float32", "input": "Cora"}
    rows = [
        case | {"contender": "engage", "seconds": 0.001},
        case | {"contender": "eager", "seconds": 0.008},
        case | {"contender": "compile", "seconds": 0.004, "compile_seconds": 30},
    ]
    text = tables.shipped_step(stored_with(tmp_path, "step", list(case), rows))
    assert "| Cora | 1 | 8 (8.0x) | 4 (4.0x) | 30 |" in text


@pytest.mark.slow
def test_a_plot_is_stale_once_a_figure_changes(tmp_path):
    path = tmp_path / "speed.png"
    before, after = (
        stored_with(tmp_path, "operators", ["op", "input"], knn_rows("a", {"engage": 1, "eager": seconds}))
        for seconds in (2, 3)
    )
    plot.draw(before, path)
    assert plot.is_current(before, path) and not plot.is_current(after, path)


def test_the_gpu_statement_follows_the_latest_check(tmp_path):
    assert "No release" in gpu_report.statement(results.Stored(tmp_path))
    rows = [{"part": "tests", "outcome": "failed", "passed": 1200, "failed": 3}]
    old = gpu_report.statement(stored_with(tmp_path, "checks", ["part"], rows, "0.1.0"))
    assert "is 0.1.0" in old and "1,200 passed, 3 failed" in old and "has not run on one" in old
    new = gpu_report.statement(stored_with(tmp_path, "checks", ["part"], rows, results.__version__))
    assert f"is {results.__version__}" in new and "has not run" not in new
