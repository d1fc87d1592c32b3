"""The benchmarks of tables and molecules run, and their tables show what they stored."""

import sys

import pytest

from benchmarks import own_data, own_data_steps, results

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.fixture
def run(data_root, tmp_path, monkeypatch):
    def run(benchmark, root, *flags):
        monkeypatch.setattr(sys, "argv", ["", "--root", str(root), "--out", str(tmp_path), *flags])
        benchmark.main()
        return benchmark.table(results.Stored(tmp_path))

    (tmp_path / "molecules").mkdir()
    lines = (data_root / "molecules/BBBP.csv").read_text().splitlines(True)
    (tmp_path / "molecules/BBBP.csv").write_text("".join(lines[::10]))
    return run


def test_accuracy(run, data_root, tmp_path):
    run(own_data, data_root, "--inputs", "twitch-pt", "--contenders", "untrained", "spectral", "--seeds", "1")
    table = run(
        own_data, tmp_path, "--inputs", "BBBP", "--contenders", "Morgan", own_data.FOREST, "--seeds", "1"
    )
    rows = results.Stored(tmp_path).newest("own_data").rows
    assert len(rows) == 4 and all(
        row["validation"][0] > 50 and f"{row['test'][0]:.1f}" in table for row in rows
    )


def test_steps(run, tmp_path):
    table = run(own_data_steps, tmp_path, "--inputs", "BBBP", "--copies", "1", "2")
    one, two = results.Stored(tmp_path).newest("own_data_steps").rows
    assert two["embeddings"] == 2 * one["embeddings"] and "| write .parquet |" in table
