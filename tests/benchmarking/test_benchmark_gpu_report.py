"""The GPU report, on the CPU."""

import argparse
import subprocess
import sys

import pytest
import torch

from benchmarks import gpu_report, results


def report(monkeypatch, folder, commands, *arguments):
    """Runs the report with other programs for its parts. Gives its exit status, and the rows by part."""
    monkeypatch.setattr(gpu_report, "command_of", lambda part, *_: [sys.executable, "-c", commands[part]])
    chosen = ["--small", "--device", "cpu", "--logs", str(folder), "--parts", *commands, *arguments]
    monkeypatch.setattr(sys, "argv", ["gpu_report", *chosen])
    with pytest.raises(SystemExit) as stop:
        gpu_report.main()
    (file,) = results.Stored(folder).files
    return stop.value.code, {row["part"]: row for run in file["runs"] for row in run["rows"]}


def test_it_goes_on_after_a_failure_and_a_part_can_run_again_alone(monkeypatch, tmp_path):
    tests = "print('FAILED tests/a.py::test_b - no\\n1 failed, 12 passed in 3.2s'); exit(1)"
    status, rows = report(monkeypatch, tmp_path, {"tests": tests, "step": "1 / 0", "fit": ""})
    assert status and [row["outcome"] for row in rows.values()] == ["failed", "failed", "passed"]
    assert (rows["tests"]["passed"], rows["tests"]["failures"]) == (12, ["tests/a.py::test_b"])
    assert "ZeroDivisionError" in rows["step"]["output"]
    status, again = report(monkeypatch, tmp_path, {"step": ""})
    assert not status and again == rows | {"step": {"part": "step", "outcome": "passed"}}


def test_a_part_that_hangs_leaves_time_for_the_next(monkeypatch, tmp_path):
    commands = {"step": "import time; time.sleep(600)", "operators": ""}
    _, rows = report(monkeypatch, tmp_path, commands, "--minutes", "0.1")
    assert [row["outcome"] for row in rows.values()] == [gpu_report.OUT_OF_TIME, "passed"]


def test_skipped_sanitizers_are_no_check(monkeypatch, tmp_path):
    status, rows = report(monkeypatch, tmp_path, {"memcheck": ""})
    assert status and rows["memcheck"]["outcome"] == gpu_report.SKIPPED
    assert results.Stored(tmp_path).newest("checks") is None


@pytest.mark.slow
def test_racecheck_has_cases_and_none_with_a_library_product(tmp_path):
    command = gpu_report.command_of("racecheck", argparse.Namespace(small=False), tmp_path)
    pytest_part = command[command.index(sys.executable) :]
    chosen = subprocess.check_output([*pytest_part, "--collect-only"], cwd=results.ROOT, text=True)
    assert "test_guided_edge_mask.py" in chosen and "test_info_nce.py" not in chosen


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_without_a_gpu_it_names_the_small_mode(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["gpu_report"])
    with pytest.raises(SystemExit):
        gpu_report.main()
    assert "no GPU; --small" in capsys.readouterr().err


@pytest.mark.slow
def test_the_small_mode_writes_one_file_without_data_sets(tmp_path, monkeypatch):
    monkeypatch.delenv("ENGAGE_DATA", raising=False)
    command = ["-m", "benchmarks.gpu_report", "--small", "--device", "cpu", "--logs", tmp_path]
    subprocess.run([sys.executable, *command], cwd=results.ROOT, check=True)
    stored = results.Stored(tmp_path)
    assert len(stored.files) == 1
    assert stored.newest("checks", part="tests").rows[0]["passed"] > 0
    assert {row["mode"] for row in stored.newest("step").rows} == {"shipped", "paper"}
    assert stored.newest("fit") and stored.newest("untuned")
